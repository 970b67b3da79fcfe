"""Putting nodes somewhere: one process, local processes, containers, SSH or Slurm."""
