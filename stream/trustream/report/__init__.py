"""`report.html`: a replay's findings as one page that needs nothing but a browser."""

from trustream.report.page import Findings, write_report

__all__ = ["Findings", "write_report"]
