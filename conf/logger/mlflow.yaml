# Needs the mlflow extra. `mlflow ui` in the same folder shows the runs.
mlflow:
  _target_: lightning.pytorch.loggers.MLFlowLogger
  tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,sqlite:///mlflow.db}
  experiment_name: capsnet
  run_name: null
