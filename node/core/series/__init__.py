"""Rows that come and go while a live node runs, and samples that outlive a run."""
