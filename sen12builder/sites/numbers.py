"""Numbers as spreadsheets write them: with either decimal mark, and perhaps with marks between the thousands."""

import math
import re
from collections.abc import Iterable
from typing import Any

MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_DECIMALS = r"(?:(?P<mark>[.,])\d+)?"
_PLAIN = re.compile(rf"-?(?:0|[1-9]\d{{0,14}}){_DECIMALS}")
_GROUPED = re.compile(rf"-?[1-9]\d{{0,2}}(?P<gap>[.,'\s])\d{{3}}(?:(?P=gap)\d{{3}}){{0,3}}(?!(?P=gap)){_DECIMALS}")


def plain_number(cell: Any) -> float | None:
    """The number in a cell that has no marks between thousands, or None if it holds anything else."""
    try:
        number = float(str(cell).translate(MINUS_SIGNS).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_ambiguous(cell: Any) -> bool:
    """Whether its one mark could part decimals or thousands, as in 1,234."""
    return isinstance(cell, str) and bool(_PLAIN.fullmatch(cell) and _GROUPED.fullmatch(cell))


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The one that a table uses, if its numbers show just one."""
    numbers = (_PLAIN.fullmatch(cell) for cell in cells if isinstance(cell, str))
    marks = {number["mark"] for number in numbers if number and number["mark"] and not is_ambiguous(number[0])}
    return marks.pop() if len(marks) == 1 else None


def typed(cell: Any, mark: str | None) -> Any:
    """A cell as a number if it is one, in a table with this decimal `mark`. A code such as 007 stays as it is."""
    if not isinstance(cell, str):
        return cell
    plain = _PLAIN.fullmatch(cell)
    grouped = _GROUPED.fullmatch(cell)
    if plain and grouped and mark is None and plain["mark"] == ",":
        return cell
    if plain and not (grouped and mark and mark != plain["mark"]):
        return float(cell.replace(",", ".")) if plain["mark"] else int(cell)
    # 101,102,103 is as likely a list, and 123 456 789 a code.
    if grouped and not re.fullmatch(r"\d{3}([, ]\d{3}){2,}", cell):
        digits = cell.replace(grouped["gap"], "")
        return float(digits.replace(",", ".")) if grouped["mark"] else int(digits)
    return cell
