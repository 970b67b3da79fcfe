"""Agents that learn a model from rows, in place of a mean. docs/models.md has the methods.

Shapes: K agents, P coefficients with the intercept first, J parts of the prior, L links.
"""
