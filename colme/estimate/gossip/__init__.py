"""Averaging over the fleet with no centre, for every family."""
