"""A spreadsheet would run a name such as `=cmd` as a formula, unless an apostrophe comes first."""

import re

_FORMULA = re.compile(r"'*\s*[=+@-]")


def as_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
