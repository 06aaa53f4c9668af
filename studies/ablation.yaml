# Whether routing and reconstruction help the small model on MNIST.
overrides: experiment=ablation
settings:
  routing1_weight0:
    label: 1 iteration, no decoder
    overrides: model.routing.iterations=1 loss.reconstruction_weight=0
    published: 0.34
  routing1_weight0.0005:
    label: 1 iteration, weight 0.0005
    overrides: model.routing.iterations=1 loss.reconstruction_weight=0.0005
    published: 0.29
  routing3_weight0:
    label: 3 iterations, no decoder
    overrides: model.routing.iterations=3 loss.reconstruction_weight=0
    published: 0.35
  routing3_weight0.0005:
    label: 3 iterations, weight 0.0005
    overrides: model.routing.iterations=3 loss.reconstruction_weight=0.0005
    published: 0.25
  routing3_weight0.01:
    label: 3 iterations, weight 0.01 as in the authors' code
    overrides: model.routing.iterations=3 loss.reconstruction_weight=0.01
claims:
  - text: Routing helps [on MNIST](#routing-and-reconstruction)
    better: routing3_weight0.0005
    than: routing1_weight0.0005
  - text: Reconstruction helps [on MNIST](#routing-and-reconstruction)
    better: routing3_weight0.0005
    than: routing3_weight0
