# experiment=paper as it comes, with the paper's optimiser, once.
seeds: [0]
settings:
  capsnet: {overrides: experiment=paper, label: The paper's model with Adam, published: 0.25}
