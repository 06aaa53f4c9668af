_target_: capsnet.losses.CapsuleLoss
reconstruction_weight: 0.0005  # 0 builds no decoder
upper: 0.9
lower: 0.1
absent_weight: 0.5
class_weights: null  # balanced, or a list with a number for each class
