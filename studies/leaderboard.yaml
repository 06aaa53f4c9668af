# Every routing and a CNN, at one size and with one budget. Each routing brings its own loss.
overrides: >-
  data=fashion_mnist data.batch_size=64 schedule=one_cycle loss.reconstruction_weight=0
  trainer.max_steps=1500 trainer.check_val_every_n_epoch=100 callbacks.dashboard.enabled=false
settings:
  fashion/*: {overrides: model=stack routing=*}
  fashion/cnn: {overrides: model=stack_cnn}
tuning:
  overrides: trainer.max_steps=500
  start: 0.01
control: uniform
as_error: false
claims:
  - text: Dynamic routing beats uniform coupling [on Fashion-MNIST](#routing-leaderboard)
    better: fashion/dynamic
    than: fashion/uniform
  - text: Dynamic routing beats a CNN of its size there
    better: fashion/dynamic
    than: fashion/cnn
