"""Beam hands back a worker's exception as the text of its traceback."""

import re

from depmask.errors import UserError

_MENDABLE = re.compile(
    r"(?:depmask\.errors\.UserError|(?:OS|Permission|FileNotFound|NotADirectory)Error): (.*?)(?: \[while running .*)?$",
    re.MULTILINE,
)


def worker_exception(report: str) -> Exception:
    """A UserError if the user can mend what went wrong. A bug keeps its traceback."""
    last_line = report.rstrip().rpartition("\n")[2]
    found = _MENDABLE.search(last_line) or next(
        (match for match in _MENDABLE.finditer(report) if match[0].startswith("depmask")), None
    )
    return UserError(found[1]) if found else RuntimeError(f"a worker failed:\n{report}")
