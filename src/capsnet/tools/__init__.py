"""For those who work on the project: studies, the benchmark and the doctor."""
