_target_: capsnet.losses.SpreadLoss
reconstruction_weight: 0  # 0 builds no decoder
start: 0.2  # the margin at the run's first step,
end: 0.9  # and at its last
class_weights: null  # balanced, or a list with a number for each class
