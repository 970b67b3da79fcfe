"""Samples from outside a node, and its estimates back out."""
