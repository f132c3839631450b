"""Render the result of `tradeoff` as a plot and as text."""

import numpy as np
import pandas as pd

from onetrunk.evaluation.results import format_table
from onetrunk.model.rendering.display_format import format_significant
from onetrunk.plotting.charts import Axis, Line, render_line_chart
from onetrunk.utils.formatting import format_names
from onetrunk.utils.svg_elements import Svg, arrange_in_grid

# Column name: (chart title, format spec). A metric in the target's units has no format spec.
_METRICS = {
    "accuracy": ("Accuracy", ".1%"),
    "auc": ("AUC", ".3f"),
    "log_loss": ("Log loss", ".3f"),
    "rmse": ("RMSE", ""),
    "mae": ("MAE", ""),
    "lines": ("Lines", ",.0f"),
    "fidelity": ("Fidelity to the trunk", ".1%"),
    "length": ("Splits on a trunk path", ".2f"),
}
_ENSEMBLE_METRICS = ("fidelity", "length")  # a scorecard's readability is measured by its lines


def _select_metrics(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Return the entries of `_METRICS` to show for `table`."""
    omitted = _ENSEMBLE_METRICS if "lines" in table else ()
    return {name: _METRICS[name] for name in _METRICS if name in table and name not in omitted}


def plot_tradeoff(table: pd.DataFrame) -> Svg:
    """Plot each metric of a trade-off table against trunk size.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `tradeoff`.

    Returns
    -------
    str
        An SVG document with charts of accuracy and AUC, or of RMSE and MAE. An ensemble also has
        fidelity and path length; a scorecard has its number of lines, and log loss for classes.
        Error bars are one standard error. A notebook displays it as an image.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> estimator = onetrunk.PCTBaggingClassifier(n_estimators=3, random_state=0)
    >>> table = onetrunk.tradeoff(estimator, X, y, sizes=[0, 3], cv=2)
    >>> onetrunk.plot_tradeoff(table)
    '<svg ...</svg>'
    """
    positions = np.arange(len(table))
    ticks = {float(position): str(trunk_size) for position, trunk_size in enumerate(table.index)}
    x_axis, charts = Axis("trunk size", ticks=ticks), []
    metrics = _select_metrics(table)
    for name, (title, format_spec) in metrics.items():
        line = Line(positions, table[name], errors=table.get(f"{name}_se"))
        y_axis = Axis(format_spec=format_spec or Axis.format_spec)
        charts.append(render_line_chart([line], x_axis, y_axis, title, (400, 260)))
    titles = format_names((title for title, _ in metrics.values()), conjunction="and", quote=str)
    return arrange_in_grid(charts, 2, f"{titles} against trunk size")


def format_tradeoff(table: pd.DataFrame) -> str:
    """Format the result of `tradeoff` for the command line."""
    formatted = table[["tests"]].map("{:,.1f}".format)
    for name, (_, format_spec) in _select_metrics(table).items():
        format_value = f"{{:{format_spec}}}".format if format_spec else format_significant
        texts = table.filter([name, f"{name}_se"]).map(format_value)
        formatted[name] = texts.agg(" ± ".join, axis=1)
    lines = [f"Scores on {table.attrs['method']}, ± one standard error", format_table(formatted)]
    adjective = "Smallest" if "lines" in table else "Largest readable"
    for trunk_size in table.index[table["chosen"]]:
        lines.append(f"{adjective} size within one standard error of the best: {trunk_size}")
    return "\n".join(lines)
