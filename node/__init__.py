"""Being agents: algorithms, sample sources, peer links, the round loop and checkpoints."""
