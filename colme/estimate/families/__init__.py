"""Families beside that of means: rates and studies, angles, and quantiles."""
