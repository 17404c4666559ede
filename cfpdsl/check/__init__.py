"""Do these preferences say what was meant? The rules of `cfpdsl check`."""

from cfpdsl.check.decide import Decision, equivalent, implies, satisfiable
from cfpdsl.check.pipeline import check_file, check_text
from cfpdsl.show.findings import Report

__all__ = ["Decision", "Report", "check_file", "check_text", "equivalent", "implies", "satisfiable"]
