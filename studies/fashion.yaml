# The small CapsNet and a CNN of its size on Fashion-MNIST, once each.
overrides: experiment=fashion
seeds: [0]
settings:
  capsnet: {}
  cnn: {overrides: model=cnn_small optimizer.lr=0.0125}
