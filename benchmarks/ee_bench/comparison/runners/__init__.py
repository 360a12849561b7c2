"""Ways to play a block of runs. Each yields the same `Tally` for the same seeds."""
