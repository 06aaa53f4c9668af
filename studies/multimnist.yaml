# Whether capsules separate overlapping digits.
overrides: experiment=multimnist_deep
settings:
  routing3: {label: "CapsNet, 3 iterations", published: 5.2}
  routing1: {label: "CapsNet, 1 iteration", overrides: model.routing.iterations=1, published: 7.5}
  cnn: {label: CNN, overrides: model=deep_stem_cnn, published: 8.1}
tuning:
  overrides: trainer.max_epochs=2 trainer.check_val_every_n_epoch=2
  start: 0.01
columns: {"Error per digit, %": test/object_accuracy}
claims:
  - text: Capsules separate [overlapping digits](#overlapping-digits) better than a CNN
    better: routing3
    than: cnn
  - text: Routing helps with overlapping digits
    better: routing3
    than: routing1
