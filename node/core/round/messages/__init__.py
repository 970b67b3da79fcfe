"""The way from one round's outboxes to the next round's inbox."""
