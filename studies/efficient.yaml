# Efficient-CapsNet on MNIST, once and briefly.
seeds: [0]
settings:
  efficient_capsnet:
    label: Efficient-CapsNet
    overrides: experiment=efficient schedule=short_warmup trainer.max_epochs=6
    published: 0.22
