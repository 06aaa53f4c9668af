"""What surrounds a run: devices, ranks, signals, memory and the run folder."""
