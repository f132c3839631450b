"""Export a saved model as SQL, ONNX, Python, JSON, DOT, SVG or rules.

examples:
  onetrunk export credit.onetrunk --to sql --table customers --dialect postgres
  onetrunk export credit.onetrunk --to sql --trunk
  onetrunk export credit.onetrunk -o credit.onnx
  onetrunk export credit.onetrunk --to rules --base-tree 1
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import onetrunk
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.exceptions import ParameterError
from onetrunk.utils.formatting import format_count, format_option

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator
    from onetrunk.model.fitted_model import FittedModel
    from onetrunk.model.tree import Tree

_TREE_FORMATS = ("json", "dot", "svg", "rules")
_FORMATS = ("sql", "onnx", "python", *_TREE_FORMATS)
_FORMAT_BY_EXTENSION = {f".{name}": name for name in _FORMATS} | {".py": "python", ".gv": "dot"}
_SQL_OPTIONS = ("table", "dialect", "keep", "prefix", "trunk")
_FORMATS_BY_OPTION = dict.fromkeys(_SQL_OPTIONS, ("sql",)) | {
    "trunk": ("sql", *_TREE_FORMATS),
    "base_tree": _TREE_FORMATS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model file saved by train")
    parser.add_argument("--to", choices=_FORMATS, help="the format (default: by file extension)")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the file to write (default: standard output)"
    )
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--trunk", action="store_true", default=None, help="only the trunk")
    selection.add_argument("--base-tree", type=int, metavar="N", help="only tree N, counted from 1")
    sql = parser.add_argument_group("SQL")
    sql.add_argument("--table", help="the table or view to score (default: t)")
    sql.add_argument("--dialect", help="duckdb (the default), sqlite or postgres")
    sql.add_argument(
        "--keep", action="append", metavar="COLUMN", help="an input column to output (default: all)"
    )
    sql.add_argument("--prefix", help="a prefix for the name of each new column")


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.estimators.persistence import load
    from onetrunk.utils.atomic_write import write_atomically

    output_format = _resolve_format(options)
    validate_output_paths([options.output], [options.model])
    exported = _export_estimator(load(options.model), output_format, options)
    content = exported if isinstance(exported, bytes) else f"{exported.rstrip()}\n".encode()
    if options.output:
        write_atomically(options.output, content)
    else:
        sys.stdout.buffer.write(content)


def _resolve_format(options: argparse.Namespace) -> str:
    """Return the output format, after checking that it supports the other options."""
    extension = Path(options.output or "").suffix.lower()
    output_format = options.to or _FORMAT_BY_EXTENSION.get(extension)
    if output_format is None:
        raise ParameterError(f"select a format with --to: {', '.join(_FORMATS)}")
    for name, formats in _FORMATS_BY_OPTION.items():
        if getattr(options, name) is not None and output_format not in formats:
            raise ParameterError(
                f"{format_option(name)} is for {', '.join(formats)}, not for {output_format}"
            )
    if output_format == "onnx" and not options.output and sys.stdout.isatty():
        raise ParameterError("ONNX is a binary format: specify an output file with -o")
    return output_format


def _export_estimator(
    estimator: BaseTreeEstimator, output_format: str, options: argparse.Namespace
) -> str | bytes:
    from onetrunk.export.ir import get_exportable_model, get_trunk
    from onetrunk.model.rule_list import format_tree_rules

    model = get_exportable_model(estimator)
    match output_format:
        case "sql":
            values = {name: getattr(options, name) for name in _SQL_OPTIONS}
            keywords = {name: value for name, value in values.items() if value is not None}
            return onetrunk.to_sql(estimator, **keywords)
        case "onnx":
            return onetrunk.to_onnx(estimator).SerializeToString()
        case "python":
            return onetrunk.to_python(estimator)
    tree = get_trunk(estimator) if options.trunk else _select_base_tree(model, options)
    match output_format:
        case "json":
            return onetrunk.to_json(tree or estimator)
        case "rules":
            if model.printed_scorecard and not options.trunk:
                return str(model.predictor)
            return str(model.rules or format_tree_rules(tree or get_trunk(estimator)))
    render = onetrunk.to_dot if output_format == "dot" else onetrunk.to_svg
    return render(estimator, base_tree=None if options.base_tree is None else options.base_tree - 1)


def _select_base_tree(model: FittedModel, options: argparse.Namespace) -> Tree | None:
    """Return the tree that `--base-tree` selects, or None if it is not given."""
    if options.base_tree is None:
        return None
    trees = model.forest.trees if model.forest else []
    if not 1 <= options.base_tree <= len(trees):
        tree_count = format_count(len(trees), "tree")
        raise ParameterError(f"--base-tree is {options.base_tree}, but the model has {tree_count}")
    return trees[options.base_tree - 1]
