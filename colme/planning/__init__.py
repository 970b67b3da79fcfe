"""What an experiment will do, worked out without running it."""
