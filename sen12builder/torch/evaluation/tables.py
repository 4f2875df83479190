"""Tables of estimates, as plain text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence

from sen12builder.errors import InputError
from sen12builder.support.wording import as_markdown, unknown
from sen12builder.torch.evaluation.summary import Estimate

Rows = Mapping[str, Mapping[str, Estimate]]
"""Each row's estimates by metric, under its label."""

_IN_DB_OR_DEGREES = ("psnr", "sam")
_LATEX_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
_LATEX_WORDS |= {"<": "textless", ">": "textgreater", "|": "textbar"}


def table(corner: str, rows: Rows, style: str = "text") -> str:
    """A column for each metric, with its interval where it has one."""
    if style not in _STYLES:
        raise InputError(unknown("style of table", style, _STYLES))
    metrics = list(dict.fromkeys(metric for by_metric in rows.values() for metric in by_metric))
    cells = [[corner, "samples", *(metric.upper() for metric in metrics)]]
    for label, by_metric in rows.items():
        # An image may lack one metric and have the others.
        counts = sorted({estimate["samples"] for estimate in by_metric.values()})
        samples = f"{counts[0]:,} to {counts[-1]:,}" if len(counts) > 1 else f"{counts[0]:,}"
        cells.append([label, samples, *(_cell(metric, by_metric.get(metric)) for metric in metrics)])
    return _STYLES[style](cells)


def _cell(metric: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    digits = 2 if metric in _IN_DB_OR_DEGREES else 4
    mean = f"{estimate['mean']:.{digits}f}"
    if estimate["low"] is None:
        return mean
    return f"{mean} ({estimate['low']:.{digits}f}, {estimate['high']:.{digits}f})"


def _text(cells: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def _markdown(cells: Sequence[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join([as_markdown(label), *values]) + " |" for label, *values in cells)
    return "\n".join([head, "|---" + "|---:" * (len(cells[0]) - 1) + "|", *body])


def _latex(cells: Sequence[Sequence[str]]) -> str:
    """With the rules of the package booktabs."""
    head, *body = (" & ".join([_as_latex(label), *map(_with_minus, values)]) + r" \\" for label, *values in cells)
    begin = r"\begin{tabular}{l" + "r" * (len(cells[0]) - 1) + "}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _as_latex(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        sign = found[0]
        return f"\\{_LATEX_WORDS[sign]}{{}}" if sign in _LATEX_WORDS else f"\\{sign}"

    line = re.sub(r"[\\~^<>|&%$#_{}]", escaped, " ".join(text.split()))
    # After the end of a row, these would be read as its options.
    return "{}" + line if line.startswith(("[", "*")) else line


def _with_minus(numbers: str) -> str:
    return numbers.replace("-", "$-$")


_STYLES: dict[str, Callable[[Sequence[Sequence[str]]], str]] = {"text": _text, "markdown": _markdown, "latex": _latex}
