"""The user's own folders, tables and pictures."""
