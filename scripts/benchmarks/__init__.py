"""The sections of `benchmark.py`, and the rivals that they race."""
