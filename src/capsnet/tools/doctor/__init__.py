"""What `capsnet-doctor` reports and tries."""
