"""What a run stores, and reading what earlier releases stored."""
