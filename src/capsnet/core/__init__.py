"""Plumbing that knows nothing of capsules or of examples."""
