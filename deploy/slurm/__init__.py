"""Running an experiment as a Slurm job."""
