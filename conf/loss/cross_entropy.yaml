_target_: capsnet.losses.CrossEntropyLoss
reconstruction_weight: 0  # 0 builds no decoder
class_weights: null  # balanced, or a list with a number for each class
