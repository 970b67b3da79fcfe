"""A node's part in tracking: when a step closes, and how its sums cross the fleet."""
