"""A stored run as one HTML page that works offline."""

from orchestrator.report.page import html_report

__all__ = ["html_report"]
