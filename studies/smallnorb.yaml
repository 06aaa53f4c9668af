# Matrix capsules and a CNN on smallNORB.
overrides: experiment=smallnorb
seeds: [0]
settings:
  matrix_short: {label: "`matrix_shallow`, four toys of each class, 3 epochs", overrides: trainer.max_epochs=3}
  matrix_held_out: {label: "`matrix_shallow`, four toys, 20 epochs"}
  matrix: {label: "`matrix_shallow`, all five toys", overrides: "data.val_toys=[]", published: 2.2}
  cnn: {label: "`cnn_small`, all five toys", overrides: "data.val_toys=[] model=cnn_small", published: 5.2}
