# Every routing and a CNN, at one size and with one budget. Each routing brings its own loss.
overrides: >-
  schedule=one_cycle loss.reconstruction_weight=0 trainer.max_steps=1500
  trainer.check_val_every_n_epoch=100 callbacks.dashboard.enabled=false
settings:
  fashion/*:
    overrides: >-
      data=fashion_mnist
      model=capsnet_small model.stem_channels=32 model.primary_types=4 routing=*
  fashion/cnn:
    overrides: >-
      data=fashion_mnist
      model=cnn_small model.channels=[32,64] model.hidden=[210] model.dropout=0.2
  smallnorb/*:
    overrides: >-
      data=smallnorb data.val_toys=[4]
      model=capsnet_small model.stem_channels=32 model.primary_types=4 routing=*
  smallnorb/cnn:
    overrides: >-
      data=smallnorb data.val_toys=[4]
      model=cnn_small model.channels=[32,64] model.hidden=[124] model.dropout=0.2
tuning:
  overrides: trainer.max_steps=500
  start: 0.01
control: uniform
as_error: false
claims:
  - text: Dynamic routing beats uniform coupling [on Fashion-MNIST](#routing-leaderboard)
    better: fashion/dynamic
    than: fashion/uniform
  - text: The same on smallNORB
    better: smallnorb/dynamic
    than: smallnorb/uniform
  - text: Dynamic routing beats a CNN of its size on Fashion-MNIST
    better: fashion/dynamic
    than: fashion/cnn
  - text: The same on smallNORB
    better: smallnorb/dynamic
    than: smallnorb/cnn
