# Whether capsules separate overlapping digits.
# The first CNN's steps are quicker than its capsules', so it gets the same time in more epochs.
settings:
  pairs: {label: "`pairs`", overrides: experiment=multimnist, published: 5.2}
  pairs_cnn:
    label: "`pairs_cnn`"
    overrides: experiment=multimnist model=pairs_cnn trainer.max_epochs=34
    published: 8.1
  routing3: {label: "`deep_stem`, 3 iterations", overrides: experiment=multimnist_deep, published: 5.2}
  routing1:
    label: "`deep_stem`, 1 iteration"
    overrides: experiment=multimnist_deep model.routing.iterations=1
    published: 7.5
  cnn: {label: "`deep_stem_cnn`", overrides: experiment=multimnist_deep model=deep_stem_cnn}
tuning:
  overrides: trainer.max_epochs=2 trainer.check_val_every_n_epoch=2
  start: 0.01
columns: {"Error per digit, %": test/object_accuracy}
claims:
  - text: Capsules separate [overlapping digits](#overlapping-digits) better than a CNN, on seven convolutions
    better: pairs
    than: pairs_cnn
  - text: The same on three
    better: routing3
    than: cnn
  - text: Routing helps with overlapping digits, on three convolutions
    better: routing3
    than: routing1
