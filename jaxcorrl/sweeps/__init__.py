"""Running an experiment over many seeds, and storing what it gives."""
