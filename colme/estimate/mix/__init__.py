"""mix-colme: peers gossip a mixture of normals for where true means lie.

Each agent reads its own mean off that prior by Bayes' rule. docs/algorithms.md has the method.
A row is one coordinate of one agent. Arrays have shape (rows,), or (PARTS, rows) for the parts.
"""
