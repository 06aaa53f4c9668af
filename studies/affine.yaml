# Whether capsules withstand affine change.
overrides: experiment=affine callbacks.dashboard.enabled=false
settings:
  routing3: {label: "CapsNet, 3 iterations", published: 21}
  routing1: {label: "CapsNet, 1 iteration", overrides: model.routing.iterations=1}
  cnn: {label: CNN, overrides: model=affine_cnn, published: 34}
tuning:
  overrides: callbacks.early_stopping.stopping_threshold=null trainer.max_epochs=1 trainer.val_check_interval=1.0
  start: 0.005
familiar: data=mnist_placed
columns: {"Upright test error, %": test/familiar_accuracy, Steps: train/steps}
claims:
  - text: Capsules withstand [affine change](#affine-change) better than a CNN
    better: routing3
    than: cnn
  - text: Routing helps with affine change
    better: routing3
    than: routing1
