"""What the labels mean: the answers that scores give, and the metrics of those."""
