data:
  shift: 1
  flip: true
trainer:
  max_epochs: 10
