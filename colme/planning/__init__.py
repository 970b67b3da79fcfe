"""What an experiment will do, worked out without running it. docs/planning.md has the formulas."""
