defaults:
  - common
  - _self_

input: null  # a folder that holds runs at any depth, or a list of folders
output: null  # the folder for report.md, report.csv and runs.csv; by default the first input
# Any keys of metrics.json. One that no run has is left out.
metrics: [val/accuracy, test/accuracy, test/object_accuracy, train/seconds]

hydra:
  run:
    dir: .
  help:
    app_name: capsnet-report
    header: Tabulate runs, with a row for each setting and the mean ± standard deviation over its seeds.
