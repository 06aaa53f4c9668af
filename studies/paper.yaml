# The paper's model and augmentation on MNIST.
seeds: [0]
settings:
  capsnet: {overrides: experiment=paper, label: The paper's model, published: 0.25}
