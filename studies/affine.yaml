# Whether capsules withstand affine change.
overrides: experiment=affine
seeds: [0]
settings:
  routing3: {label: "CapsNet, 3 iterations", published: 21}
  routing1: {label: "CapsNet, 1 iteration", overrides: model.routing.iterations=1}
  cnn: {label: CNN, overrides: model=cnn_small optimizer.lr=0.0125, published: 34}
columns: {Steps: train/steps, "Upright validation error, %": val/accuracy}
claims:
  - text: Capsules withstand [affine change](#affine-change) better than a CNN
    better: routing3
    than: cnn
  - text: Routing helps with affine change
    better: routing3
    than: routing1
