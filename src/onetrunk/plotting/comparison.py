"""Render a `Comparison` for publication: Markdown, LaTeX and two plots."""

import math
import re

from onetrunk.exceptions import DataError
from onetrunk.experiments.comparison import Comparison
from onetrunk.experiments.comparison_tables import align_cells
from onetrunk.plotting.charts import Axis, render_scatter_chart
from onetrunk.utils.formatting import format_count
from onetrunk.utils.svg_elements import (
    MUTED_COLOR,
    TEXT_COLOR,
    Svg,
    estimate_text_width,
    get_color,
    make_element,
    make_text,
    truncate_text,
)

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": "$<$",
        ">": "$>$",
        "±": r"$\pm$",
        "[": "{[}",  # LaTeX would parse these two as options of a preceding line break
        "*": "{*}",
    }
)
_AXIS_WIDTH, _AXIS_Y, _MAX_LABEL_WIDTH = 420, 58, 280


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]|^[+-](?= )", r"\\\g<0>", text)


def to_markdown(comparison: Comparison) -> str:
    """Format the tables and notes of a comparison as Markdown.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.

    Returns
    -------
    str
        A heading, a pipe table and a paragraph of notes for each table.

    Examples
    --------
    >>> import onetrunk
    >>> results = onetrunk.experiment("examples/credit.csv", ["c45", "J48 -M 50"], folds=2)
    >>> print(onetrunk.to_markdown(onetrunk.compare(results)))
    ### ...
    | credit ...
    """
    paragraphs = []
    for title, rows, notes in comparison.to_sections():
        escaped_rows = [[_escape_markdown(cell.strip()) for cell in row] for row in rows]
        header, *body = align_cells(escaped_rows)
        right_aligned = (":".rjust(max(3, len(cell)), "-") for cell in header[1:])
        delimiter_row = ["-" * len(header[0]), *right_aligned]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiter_row, *body))
        heading = f"### {_escape_markdown(title)}"
        paragraphs += [heading, table, " ".join(map(_escape_markdown, notes))]
    return "\n\n".join(filter(None, paragraphs))


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)


def _format_latex_metric(cell: str) -> str:
    """Escape `cell`, and give its significance marker zero width so that digits stay aligned."""
    return re.sub(r" ([+-])$", r"\\rlap{$^{\1}$}", _escape_latex(cell.strip()))


def to_latex(comparison: Comparison) -> str:
    r"""Format the tables of a comparison as LaTeX.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.

    Returns
    -------
    str
        A `table` float for each table, with its notes in the caption. No package is required.

    Examples
    --------
    >>> import onetrunk
    >>> results = onetrunk.experiment("examples/credit.csv", ["c45", "J48 -M 50"], folds=2)
    >>> print(onetrunk.to_latex(onetrunk.compare(results)))
    \begin{table}
    ...
    \end{table}
    """
    tables = []
    for title, (header, *body), notes in comparison.to_sections():
        rows = [[_escape_latex(cell.strip()) for cell in header]]
        rows += [[_escape_latex(name), *map(_format_latex_metric, cells)] for name, *cells in body]
        header_line, *body_lines = (" & ".join(row) + r" \\" for row in align_cells(rows))
        lines = [
            r"\begin{table}",
            r"\centering\footnotesize",
            rf"\caption{{{_escape_latex(' '.join([title + '.', *notes]))}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            *(r"\hline", header_line, r"\hline", *body_lines, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        tables.append("\n".join(lines))
    return "\n\n".join(tables)


def plot_ranks(comparison: Comparison) -> Svg:
    """Draw a critical-difference diagram of the estimators' mean ranks.

    A bar joins estimators whose differences are not significant by the Wilcoxon signed-rank test
    with Holm's correction.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`. It needs two or more estimators, and a data set on which all of
        them completed.

    Returns
    -------
    str
        An SVG document. A notebook displays it as an image.

    Examples
    --------
    >>> import onetrunk
    >>> results = onetrunk.experiment("examples/credit.csv", ["c45", "J48 -M 50"], folds=2)
    >>> onetrunk.plot_ranks(onetrunk.compare(results))
    '<svg ...Mean rank by accuracy...</svg>'
    """
    ranks, groups = comparison.ranks.sort_values(kind="stable"), comparison.groups()
    estimator_count, dataset_count = len(ranks), len(comparison.complete_means)
    if estimator_count < 2 or not dataset_count:
        raise DataError(
            "a rank plot requires at least 2 estimators and 1 data set on which all completed; "
            f"got {estimator_count} and {dataset_count}"
        )
    labels = [
        f"{truncate_text(name, _MAX_LABEL_WIDTH)}  ({rank:.2f})" for name, rank in ranks.items()
    ]
    left = max(110, max(map(estimate_text_width, labels)) + 28)
    right, center = left + _AXIS_WIDTH, left + _AXIS_WIDTH / 2
    labels_top, left_label_count = _AXIS_Y + 26 + 8 * len(groups), math.ceil(estimator_count / 2)

    def to_x_pixel(rank: float) -> float:
        return left + (rank - 1) / (estimator_count - 1) * _AXIS_WIDTH

    title = f"Mean rank by {comparison.metric} over {_format_dataset_count(comparison)}"
    elements = [
        make_text(center, 20, title, text_anchor="middle", font_size=13, font_weight=600),
        make_element("line", x1=left, x2=right, y1=_AXIS_Y, y2=_AXIS_Y, stroke=TEXT_COLOR),
    ]
    for rank in range(1, estimator_count + 1, math.ceil(estimator_count / 20)):
        x = to_x_pixel(rank)
        elements += [
            make_element("line", x1=x, x2=x, y1=_AXIS_Y - 5, y2=_AXIS_Y, stroke=TEXT_COLOR),
            make_text(x, _AXIS_Y - 10, str(rank), text_anchor="middle"),
        ]
    for index, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        if index < left_label_count:
            row, axis_end, direction, anchor = index, left, -1, "end"
        else:
            row, axis_end, direction, anchor = estimator_count - 1 - index, right, 1, "start"
        y = labels_top + 20 * row
        connector = f"M{to_x_pixel(rank):.1f} {_AXIS_Y}V{y}H{axis_end + 12 * direction:.1f}"
        elements += [
            make_element("path", d=connector, fill="none", stroke=MUTED_COLOR),
            make_text(axis_end + 18 * direction, y + 4, label, text_anchor=anchor),
        ]
    for row, group in enumerate(groups):
        start, end = to_x_pixel(ranks[group[0]]) - 3, to_x_pixel(ranks[group[-1]]) + 3
        y = _AXIS_Y + 10 + 8 * row
        elements.append(
            make_element("rect", x=start, y=y, width=end - start, height=4, fill=get_color(0))
        )
    note = f"A bar joins estimators that do not differ (Wilcoxon with Holm, {comparison.alpha:g})."
    note_y = labels_top + 20 * left_label_count + 12
    elements.append(make_text(center, note_y, note, text_anchor="middle", fill=MUTED_COLOR))
    return Svg.from_elements(right + left, note_y + 12, elements, title)


def plot_explanations(comparison: Comparison) -> Svg:
    """Plot each estimator's metric against its explanation length, as means over the data sets.

    The explanation length is the mean leaf depth of the tree or trunk, and 0 for an estimator
    that has neither.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`. It needs an estimator with a tree or a trunk, and a data set on
        which all estimators completed.

    Returns
    -------
    str
        An SVG document. A notebook displays it as an image.

    Examples
    --------
    >>> import onetrunk
    >>> results = onetrunk.experiment("examples/credit.csv", ["c45", "J48 -M 50"], folds=2)
    >>> onetrunk.plot_explanations(onetrunk.compare(results))
    '<svg ...explanation length...</svg>'
    """
    summary = comparison.summary()
    if "ExplanationLength" not in summary or comparison.complete_means.empty:
        raise DataError(
            "an explanation plot requires an estimator with a tree or a trunk, "
            "and a data set on which all estimators completed"
        )
    lengths = summary["ExplanationLength"].fillna(0)
    return render_scatter_chart(
        {name: (lengths[name], summary.at[name, "mean"]) for name in summary.index},
        Axis("explanation length of the tree or trunk (0: none)"),
        Axis(comparison.metric, format_spec=".1%" if comparison.metric == "accuracy" else ".4g"),
        f"Means over {_format_dataset_count(comparison)}",
        (720, 460),
    )


def _format_dataset_count(comparison: Comparison) -> str:
    return format_count(len(comparison.complete_means), "data set")
