"""Following a fleet through time. The fleet computes one sum a step, and all the rest is local."""
