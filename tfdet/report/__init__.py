"""HTML pages that need no other file, no network and no script: a model's scores, and suspected label mistakes."""

from tfdet.report.page import render
from tfdet.report.suspects import render_suspects
from tfdet.report.template import Heading, check_report_file

__all__ = ["Heading", "check_report_file", "render", "render_suspects"]
