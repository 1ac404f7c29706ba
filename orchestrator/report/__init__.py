"""A stored run as a page: one HTML file that works offline, or a script that follows the run."""

from orchestrator.report.feed import ReportFeed
from orchestrator.report.page import html_report, report_script

__all__ = ["ReportFeed", "html_report", "report_script"]
