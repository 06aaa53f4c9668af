# Needs the submitit extra. One SLURM job for each job of the sweep, with a GPU for each device.
defaults:
  - submitit_slurm

nodes: 1
tasks_per_node: 1  # Lightning starts the other ranks
gpus_per_node: ${oc.select:trainer.devices,1}  # one value for the whole sweep
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 10  # how often a job that is out of time is requeued, and goes on
