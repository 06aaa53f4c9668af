# Trials of recipes for the other studies. They never see a test set.
overrides: test=false callbacks.dashboard.enabled=false
seeds: [0]
metric: val/accuracy
columns: {Margin loss: val/margin, Seconds: train/seconds}
settings:
  leaderboard/fashion_dropout0:
    overrides: data=fashion_mnist model=cnn_small model.channels=[32,64] model.hidden=[210] model.dropout=0 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
  leaderboard/smallnorb_dropout0:
    overrides: data=smallnorb data.val_toys=[4] model=cnn_small model.channels=[32,64] model.hidden=[124] model.dropout=0 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
  leaderboard/fashion_dropout0.2:
    overrides: data=fashion_mnist model=cnn_small model.channels=[32,64] model.hidden=[210] model.dropout=0.2 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
  leaderboard/smallnorb_dropout0.2:
    overrides: data=smallnorb data.val_toys=[4] model=cnn_small model.channels=[32,64] model.hidden=[124] model.dropout=0.2 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
  leaderboard/fashion_dropout0.5:
    overrides: data=fashion_mnist model=cnn_small model.channels=[32,64] model.hidden=[210] model.dropout=0.5 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
  leaderboard/smallnorb_dropout0.5:
    overrides: data=smallnorb data.val_toys=[4] model=cnn_small model.channels=[32,64] model.hidden=[124] model.dropout=0.5 schedule=one_cycle optimizer.lr=0.005 trainer.max_steps=1500 trainer.check_val_every_n_epoch=100
