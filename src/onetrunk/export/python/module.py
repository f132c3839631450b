"""Generate a Python module from the runtime modules and the model's IR."""

import json
import re
from importlib.resources import files
from typing import Any

import numpy as np

from onetrunk.engine.tree.node_array import ARGMAX_TOLERANCE
from onetrunk.estimators.base import TabularEstimator
from onetrunk.export.boosting_ir import BoostedTreesIR, get_threshold
from onetrunk.export.ir import ModelIR, OutputSpec, check_size_limit, get_exportable_model
from onetrunk.export.scorecard_ir import ScorecardIR, convert_model
from onetrunk.model.decision_rule import CUTOFF_TOLERANCE

_MAX_NODE_VALUES = 5_000_000  # about 1 GB of memory once imported
_LINE_LENGTH = 90  # JSON characters per string literal
_HEADER = '''\
"""A model exported by onetrunk. This module needs only Python 3.11 or later.

predict(row) returns the predicted class or number, or a list of them for several targets.
score(row) returns a dict of the predictions and the class probabilities.

A row is a dict by column name, or a sequence in the order of COLUMNS. None and NaN are missing
values, and so is an unseen category unless the model has a line for other categories.
"""

'''
_IMPORT = re.compile(r"^(?:import|from) .*\n", re.MULTILINE)
_FOOTER_TEMPLATE = """

_MODEL = Model(
    {},
{}
)
COLUMNS, predict, score = _MODEL.column_names, _MODEL.predict, _MODEL.score
"""


def to_python(model: TabularEstimator) -> str:
    """Export a fitted estimator as a Python module that needs only the standard library.

    Parameters
    ----------
    model : estimator
        A fitted onetrunk estimator for tabular data.

    Returns
    -------
    str
        Source code for Python 3.11 or later. Its `predict(row)` returns the predicted class or
        number, or a list of them for several targets. Its `score(row)` returns a dict with the
        columns of `predict_frame` as keys. A row is a dict by column name, or a sequence in the
        order of the module's `COLUMNS`.

    Examples
    --------
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier, to_python
    >>> X = pd.DataFrame({"age": [20, 25, 30, 40, 45, 50]})
    >>> model = C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 3)
    >>> module = {}
    >>> exec(to_python(model), module)  # or write the text to a file, and import it
    >>> module["score"]({"age": 42})
    {'prediction': 'yes', 'p_no': 0.0, 'p_yes': 1.0}
    """
    return _generate_module(convert_model(get_exportable_model(model)))


def _generate_module(ir: ModelIR | ScorecardIR) -> str:
    class_name = "Predictor"
    if isinstance(ir, ModelIR):
        document, modules = _convert_trees(ir), ["tree_runtime"]
    else:
        document, modules = _convert_scorecard(ir), ["scorecard_runtime"]
        if ir.boosted_trees:
            document |= _convert_boosted_trees(ir.boosted_trees)
            class_name, modules = "BoostingPredictor", [*modules, "boosting_runtime"]
    document |= {
        "columns": ir.schema.names,
        "encoding_rules": [(index, ir.schema.columns[index].rule) for index in ir.used_features],
        "targets": [_convert_output_spec(spec) for spec in ir.output_specs],
        "argmax_tolerance": ARGMAX_TOLERANCE,
    }
    # JSON in string literals loads faster than code, and no name in it can be executed.
    text = json.dumps(document, separators=(",", ":"))
    chunks = (text[start : start + _LINE_LENGTH] for start in range(0, len(text), _LINE_LENGTH))
    paths = (f"export/python/{name}.py" for name in ("runtime", *modules))
    runtime = _merge_sources(["data/encoding_rule.py", *paths])
    footer = _FOOTER_TEMPLATE.format(class_name, "\n".join(f"    {chunk!r}" for chunk in chunks))
    return _HEADER + runtime + footer


def _merge_sources(paths: list[str]) -> str:
    """Join modules of this package, without their docstrings and their imports of each other."""
    texts = (files("onetrunk").joinpath(path).read_text("utf-8") for path in paths)
    sources = [text.split('"""', 2)[2] for text in texts]
    imports = {line for text in sources for line in _IMPORT.findall(text) if "onetrunk" not in line}
    bodies = (_IMPORT.sub("", text).strip() for text in sources)
    return "".join(sorted(imports)) + "\n" + "\n\n\n".join(bodies) + "\n"


def _convert_trees(ir: ModelIR) -> dict[str, Any]:
    value_count = ir.predictions.size
    check_size_limit(value_count, _MAX_NODE_VALUES, "node values", "Python", "the ONNX export")
    return {
        "is_voting": ir.is_voting,
        "link": ir.link,
        "tree_weights": ir.tree_weights,
        "trees": ir.trees,
        "predictions": ir.predictions.tolist(),
    }


def _convert_scorecard(ir: ScorecardIR) -> dict[str, Any]:
    """A bin's mask is a hexadecimal integer, whose bit `i` is for compound line `i`."""
    tables = [
        [
            feature,
            None if bins.thresholds is None else bins.thresholds.tolist(),
            [] if bins.thresholds is None else bins.values.tolist(),
            scores.tolist(),
            [bytes(row[::-1]).hex() or "0" for row in np.packbits(masks, 1, bitorder="little")],
        ]
        for feature, bins, scores, masks in ir.tables
    ]
    return {
        "link": ir.card.link,
        "classes": ir.card.classes,
        "class_count": len(ir.schema.targets[0].categories),
        "intercept": ir.card.intercept.tolist(),
        "tables": tables,
        "compound_scores": [line.scores.tolist() for line in ir.compound_lines],
    }


def _convert_boosted_trees(ir: BoostedTreesIR) -> dict[str, Any]:
    """A category set is a hexadecimal integer, whose bit `i` is for the code `i`."""
    check_size_limit(ir.node_count, _MAX_NODE_VALUES, "node values", "Python", "the ONNX export")
    conditions = [
        (c.feature, get_threshold(c), f"{sum(1 << int(v) for v in c.values):x}", c.includes_missing)
        for c in ir.conditions
    ]
    return {"conditions": conditions, "trees": ir.linked_trees, "leaf_values": ir.leaf_values}


def _convert_output_spec(spec: OutputSpec) -> dict[str, Any]:
    target = {
        "column_names": spec.column_names,
        "output_range": [spec.output_indices.start, spec.output_indices.stop],
        "classes": spec.target.categories,
    }
    if (rule := spec.decision_rule) is None:
        return target
    return target | {
        "class_scale": rule.class_scale.tolist(),
        "present_classes": rule.present_classes.tolist(),
        "class_order": spec.class_order,
        "positive": rule.positive,
        "cutoff": None if rule.cutoff is None else rule.cutoff - CUTOFF_TOLERANCE,
    }
