"""Checking that an accelerator gives right numbers, and how fast."""
