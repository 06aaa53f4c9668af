# Drops the trunk that the data chose.
model: null
finetune: null
