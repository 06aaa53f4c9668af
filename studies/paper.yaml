# The paper's model, loss and augmentation on MNIST, with a recipe for a short run.
overrides: experiment=paper callbacks.dashboard.enabled=false
settings:
  short:
    label: The paper's model
    overrides: >-
      optimizer=adamw optimizer.lr=0.005 callbacks=slow_ema trainer.max_epochs=20
      model.background=0.13 model.class_std=0.025 model.primary_scale=0.25
    published: 0.25
columns: {"Validation error, %": val/accuracy}
