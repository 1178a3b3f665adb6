"""Writes a sweep's tables as Markdown and as LaTeX. Users' text stays text in both."""

import re
from collections.abc import Sequence

from vwjax.sweep.tables import Printed

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # a row must not seem to be an argument of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def markdown(question: str, tables: Sequence[Printed]) -> str:
    parts = [f"**{_in_markdown(question)}**"] if question else []
    for table in tables:
        headings, *rows = table.rows
        lines = [list(map(_in_markdown, headings)), ["---", *["--:"] * (len(headings) - 1)]]
        lines += [[_in_markdown(name), *figures] for name, *figures in rows]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        parts += [_in_markdown(table.caption), body, *map(_in_markdown, table.notes)]
    return "\n\n".join(parts) + "\n"


def latex(question: str, tables: Sequence[Printed]) -> str:
    lines = [r"% These tables need \usepackage{booktabs}."]
    for table in tables:
        headings, *rows = (" & ".join(map(_in_latex, row)) + r" \\" for row in table.rows)
        caption = _in_latex(" ".join([question, table.caption, *table.notes]))
        lines += [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            rf"\begin{{tabular}}{{l{'r' * (len(table.rows[0]) - 1)}}}",
            *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\|<>*`\[\]&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _in_latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)
