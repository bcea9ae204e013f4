"""Array machinery that knows nothing of MDPs: batching, random draws and exact sums."""
