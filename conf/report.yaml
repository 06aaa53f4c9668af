defaults:
  - common
  - _self_

input: null  # a folder that holds runs at any depth, or a list of folders
output: null  # the folder for the tables and the plot; by default the first input
# Any keys of metrics.json. One that no run has is left out.
metrics:
  - val/accuracy
  - test/accuracy
  - test/object_accuracy
  - test/balanced_accuracy
  - test/macro_f1
  - test/micro_f1
  - test/auroc
  - val/dice
  - test/dice
  - test/hd95
  - train/seconds
plot_metric: null  # the key of metrics.json that sweep.png shows; by default val/accuracy
format: png  # of the plot: png, pdf, svg or a list like [png,pdf]

hydra:
  run:
    dir: .
  help:
    app_name: capsnet-report
    header: Tabulate runs, with a row for each setting and the mean ± standard deviation over its seeds and folds.
