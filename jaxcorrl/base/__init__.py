"""What every package uses: frozen records, checks of input, errors, files and devices."""
