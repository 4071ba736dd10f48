"""`report.html`: a replay's findings as one page that needs nothing but a browser."""
