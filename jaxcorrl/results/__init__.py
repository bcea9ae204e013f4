"""A sweep's dataset: its file, its summary and its tables."""
