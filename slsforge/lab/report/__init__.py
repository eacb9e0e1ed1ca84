"""The report of a study: one HTML file that needs nothing else."""

from slsforge.lab.report.page import report_html
from slsforge.lab.report.sentences import findings

__all__ = ["findings", "report_html"]
