"""The paper's claims as measurements: one file for each, with its experiments beside it."""
