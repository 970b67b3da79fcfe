"""What running nodes on other machines takes, whether SSH or Slurm leads there."""
