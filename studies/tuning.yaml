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
  multimnist/small:
    overrides: data=multimnist model=capsnet_small loss.reconstruction_weight=0 optimizer=adamw schedule=one_cycle trainer.check_val_every_n_epoch=100 optimizer.lr=0.01 trainer.max_steps=800
  multimnist/centred:
    overrides: data=multimnist model=capsnet_small loss.reconstruction_weight=0 optimizer=adamw schedule=one_cycle trainer.check_val_every_n_epoch=100 optimizer.lr=0.01 model.background=0.15 model.class_std=0.05 trainer.max_steps=800
  multimnist/stem5_stride3:
    overrides: data=multimnist model=capsnet_small loss.reconstruction_weight=0 optimizer=adamw schedule=one_cycle trainer.check_val_every_n_epoch=100 optimizer.lr=0.01 model.stem_kernel=5 model.primary_kernel=8 model.primary_stride=3 model.stem_channels=32 trainer.max_steps=800
  multimnist/stride4:
    overrides: data=multimnist model=capsnet_small loss.reconstruction_weight=0 optimizer=adamw schedule=one_cycle trainer.check_val_every_n_epoch=100 optimizer.lr=0.01 model.stem_kernel=7 model.primary_kernel=10 model.primary_stride=4 model.primary_types=16 trainer.max_steps=800
  multimnist/efficient:
    overrides: data=multimnist model=efficient_capsnet routing=dynamic loss.reconstruction_weight=0 optimizer=adamw schedule=one_cycle trainer.check_val_every_n_epoch=100 optimizer.lr=0.005 data.batch_size=32 trainer.max_steps=1000
  paper/adam:
    overrides: model=capsnet_small schedule=short_warmup trainer.max_steps=2500 trainer.check_val_every_n_epoch=100 optimizer.lr=0.005
  paper/decay0.1:
    overrides: model=capsnet_small schedule=short_warmup trainer.max_steps=2500 trainer.check_val_every_n_epoch=100 optimizer=adamw optimizer.lr=0.005
  paper/decay0.5:
    overrides: model=capsnet_small schedule=short_warmup trainer.max_steps=2500 trainer.check_val_every_n_epoch=100 optimizer=adamw optimizer.lr=0.005 optimizer.weight_decay=0.5
  paper/decay0.1_centred:
    overrides: model=capsnet_small schedule=short_warmup trainer.max_steps=2500 trainer.check_val_every_n_epoch=100 optimizer=adamw optimizer.lr=0.005 model.class_std=0.05 model.background=0.13
  viewpoint/matrix:
    overrides: data=smallnorb data.viewpoints=novel_elevation data.val_toys=[4] data.batch_size=64 data.stretch=0.2 data.contrast=0.4 schedule=constant callbacks=[matched_accuracy,ema] callbacks.early_stopping.stopping_threshold=null trainer.max_steps=1500 model=matrix_shallow optimizer.lr=0.01
  viewpoint/cnn:
    overrides: data=smallnorb data.viewpoints=novel_elevation data.val_toys=[4] data.batch_size=64 data.stretch=0.2 data.contrast=0.4 schedule=constant callbacks=[matched_accuracy,ema] callbacks.early_stopping.stopping_threshold=null trainer.max_steps=1500 model=cnn_small model.dropout=0.2 optimizer.lr=0.002
  best/three_layers:
    overrides: model=deep_stem loss.reconstruction_weight=0 optimizer=adamw optimizer.lr=0.01 schedule=short_warmup data.rotate=12 data.stretch=0.12 data.shear=0.12 trainer.check_val_every_n_epoch=100 trainer.max_steps=4000
  best/five_layers:
    overrides: model=deep_stem loss.reconstruction_weight=0 optimizer=adamw optimizer.lr=0.01 schedule=short_warmup data.rotate=12 data.stretch=0.12 data.shear=0.12 trainer.check_val_every_n_epoch=100 model.channels=[24,48,48,64,64] model.kernels=[3,3,3,3,3] model.strides=[1,2,1,1,1] model.primary_kernel=4 model.primary_stride=1 trainer.max_steps=2500
  affine/capsnet:
    overrides: data=affnist_style schedule=constant callbacks=[matched_accuracy,ema] callbacks.early_stopping.stopping_threshold=0.99 optimizer=adamw trainer.max_steps=2500 trainer.val_check_interval=0.5 model=capsnet_small model.class_std=0.05 model.background=0.06 optimizer.lr=0.005
  affine/cnn:
    overrides: data=affnist_style schedule=constant callbacks=[matched_accuracy,ema] callbacks.early_stopping.stopping_threshold=0.99 optimizer=adamw trainer.max_steps=2500 trainer.val_check_interval=0.5 model=cnn_small model.dropout=0.2 model.background=0.06 optimizer.lr=0.002
  multimnist/deep_stem:
    overrides: data=multimnist model=deep_stem optimizer=adamw schedule=short_warmup trainer.check_val_every_n_epoch=100 optimizer.lr=0.01 trainer.max_steps=1500
  viewpoint/matrix_test_toys:
    overrides: data=smallnorb data.viewpoints=novel_elevation data.val_toys=[] data.val_test_toys=true data.batch_size=64 data.stretch=0.2 data.contrast=0.4 schedule=constant callbacks=ema trainer.max_steps=2000 model=matrix_shallow optimizer.lr=0.01
  viewpoint/cnn_test_toys:
    overrides: data=smallnorb data.viewpoints=novel_elevation data.val_toys=[] data.val_test_toys=true data.batch_size=64 data.stretch=0.2 data.contrast=0.4 schedule=constant callbacks=ema trainer.max_steps=2000 model=cnn_small model.dropout=0.2 optimizer.lr=0.002
  affine/cnn_three_layers:
    overrides: data=affnist_style schedule=short_warmup callbacks=[matched_accuracy,ema] callbacks.early_stopping.stopping_threshold=0.99 optimizer=adamw trainer.max_epochs=8 trainer.val_check_interval=0.5 model=cnn_small model.channels=[32,64,128] model.pad=true model.hidden=[620] model.dropout=0.2 model.background=0.06 optimizer.lr=0.002
  smallnorb/deep_stem:
    overrides: data=smallnorb data.batch_size=64 data.val_toys=[4] data.stretch=0.2 data.contrast=0.4 model=deep_stem loss.reconstruction_weight=0 schedule=one_cycle optimizer.lr=0.01 trainer.max_epochs=3 trainer.check_val_every_n_epoch=3
  shipped/adamw:
    overrides: experiment=shipped optimizer=adamw model.class_std=0.05
  paper/full_0.002:
    overrides: experiment=paper optimizer=adamw model.background=0.13 trainer.max_epochs=3 trainer.check_val_every_n_epoch=3 model.class_std=0.02 optimizer.lr=0.002
  paper/class_std0.02:
    overrides: model=capsnet_small schedule=short_warmup trainer.max_steps=2500 trainer.check_val_every_n_epoch=100 optimizer=adamw optimizer.lr=0.005 model.class_std=0.02 model.background=0.13
  paper/full_scale0.1:
    overrides: experiment=paper optimizer=adamw model.background=0.13 trainer.max_epochs=3 trainer.check_val_every_n_epoch=3 model.class_std=0.02 model.primary_scale=0.1 optimizer.lr=0.005
  paper/long:
    overrides: experiment=paper model=capsnet_small optimizer=adamw model.background=0.13 model.class_std=0.05 trainer.max_epochs=16 trainer.check_val_every_n_epoch=16 optimizer.lr=0.005
  paper/long_scale0.2:
    overrides: experiment=paper model=capsnet_small optimizer=adamw model.background=0.13 model.class_std=0.05 trainer.max_epochs=16 trainer.check_val_every_n_epoch=16 optimizer.lr=0.005 model.primary_scale=0.2
