"""Runs as a page or a picture. Importing this imports matplotlib, which is slow."""

from colme.coordinator.report.export import write_figure
from colme.coordinator.report.page import write_report

__all__ = ["write_figure", "write_report"]
