# Whether capsules separate overlapping digits.
overrides: experiment=multimnist
seeds: [0]
settings:
  routing3: {label: "CapsNet, 3 iterations", published: 5.2}
  routing1: {label: "CapsNet, 1 iteration", overrides: model.routing.iterations=1, published: 7.5}
  cnn: {label: CNN, overrides: model=cnn_small optimizer.lr=0.0125, published: 8.1}
columns: {"Error per digit, %": test/object_accuracy}
claims:
  - text: Capsules separate [overlapping digits](#overlapping-digits) better than a CNN
    better: routing3
    than: cnn
  - text: Routing helps with overlapping digits
    better: routing3
    than: routing1
