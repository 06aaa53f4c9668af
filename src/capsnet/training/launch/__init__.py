"""What surrounds a run: its Trainer's devices, ranks, signals and SLURM."""
