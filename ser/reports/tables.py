"""A table of text, as a terminal, Markdown or LaTeX shows it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ser.support import progress

_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be arguments of the line break before it
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "†": r"$\dagger$",
    "Δ": r"$\Delta$",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    protocol: str = ""
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    bold: frozenset[tuple[int, int]] = frozenset()  # (row, column)

    @property
    def heading(self) -> list[str]:
        return [self.title, *[f"Protocol: {self.protocol}"] * bool(self.protocol)]

    def marked_up(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and the rows. `bold` is a pattern with %s for the cell."""
        rows = [
            [
                (bold if (row, column) in self.bold else "%s") % escape(cell)
                for column, cell in enumerate(cells)
            ]
            for row, cells in enumerate(self.rows)
        ]
        return [list(map(escape, self.header)), *rows]


def as_terminal(table: Table) -> str:
    grid = progress.table(table.header, table.rows, table.text_columns)
    return "\n\n".join(filter(None, ["\n".join(table.heading), grid, "\n".join(table.notes)]))


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    header, *rows = table.marked_up(escape, "**%s**")
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
    title, *protocol = map(escape, table.heading)
    return "\n\n".join([f"**{title}**", *protocol, grid, *map(escape, table.notes)])


def as_latex(table: Table) -> str:
    """Needs the booktabs package. The caption holds the protocol, so that it is pasted with the scores."""

    def escape(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    header, *body = (rf"    {' & '.join(cells)} \\" for cells in table.marked_up(escape, r"\textbf{%s}"))
    caption = " ".join(escape(line.removesuffix(".")) + "." for line in [*table.heading, *table.notes])
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    opening = [
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{caption}}}",
        rf"  \begin{{tabular}}{{{columns}}}",
    ]
    grid = [r"    \toprule", header, r"    \midrule", *body, r"    \bottomrule"]
    return "\n".join([*opening, *grid, r"  \end{tabular}", r"\end{table}"])


def _one_line(text: str) -> str:
    return " ".join(text.split())
