"""What every package uses: frozen records, checks of input, errors and whole-file writes."""
