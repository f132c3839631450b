"""Read a study: a TOML file that lists an experiment's estimators and their parameter grids."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from onetrunk.exceptions import ParameterError

MAX_GRID_SIZE = 10_000

_STUDY_TYPES = {"tables": list, "folds": int, "repeats": int, "baseline": str, "learners": list}
_LEARNER_TYPES = {"learner": str, "weka": str, "name": str, "settings": dict, "grid": dict}
_TYPE_NAMES = {list: "a list", int: "an integer", str: "a string", dict: "a table"}


class EstimatorSpec(NamedTuple):
    """The specification of one estimator."""

    name: str  # its name in the results
    learner: str  # a learner name or a Weka option string
    parameters: dict[str, Any]  # parameters that override the learner's


@dataclass(frozen=True)
class StudyConfig:
    """The content of a study file. The fields are its top-level keys."""

    tables: list[str] = field(default_factory=list)
    learners: list[EstimatorSpec] = field(default_factory=list)
    folds: int = 10
    repeats: int = 1
    baseline: str | None = None


def read_study(path: str) -> StudyConfig:
    """Read the study `path` and expand its grids. Table paths are relative to its directory."""
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
        _validate_keys(document, _STUDY_TYPES)
        tables = [str(Path(path).parent / str(table)) for table in document.get("tables", [])]
        entries = [entry for table in document.get("learners", []) for entry in _expand_grid(table)]
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ParameterError) as error:
        raise ParameterError(f"{path}: {error}") from None
    document.update(tables=tables, learners=entries)
    return StudyConfig(**document)


def _validate_keys(table: dict[str, Any], key_types: Mapping[str, type]) -> None:
    for key, value in table.items():
        if key not in key_types:
            raise ParameterError(f"unknown key {key!r}: the valid keys are {', '.join(key_types)}")
        if not isinstance(value, key_types[key]):
            raise ParameterError(f"{key} must be {_TYPE_NAMES[key_types[key]]}; got {value!r}")


def _expand_grid(table: Any) -> Iterator[EstimatorSpec]:
    """Yield an entry for each parameter combination of one `[[learners]]` table."""
    if not isinstance(table, dict):
        raise ParameterError(f"each learner must be a [[learners]] table; got {table!r}")
    _validate_keys(table, _LEARNER_TYPES)
    if ("learner" in table) == ("weka" in table):
        raise ParameterError("each [[learners]] table needs either learner or weka")
    learner, grid = table["learner" if "learner" in table else "weka"], table.get("grid", {})
    for key, values in grid.items():
        if not (isinstance(values, list) and values):
            raise ParameterError(f"grid.{key} must be a list of values; got {values!r}")
    if (size := math.prod(map(len, grid.values()))) > MAX_GRID_SIZE:
        raise ParameterError(f"a grid has {size:,} combinations; the limit is {MAX_GRID_SIZE:,}")
    for values in itertools.product(*grid.values()):
        parameters = table.get("settings", {}) | dict(zip(grid, values, strict=True))
        if "name" in table:
            name = _substitute_parameters(table["name"], parameters)
        else:
            name = " ".join([learner, *(f"{key}={value}" for key, value in parameters.items())])
        # TOML has no null value.
        yield EstimatorSpec(
            name, learner, {k: None if v == "none" else v for k, v in parameters.items()}
        )


def _substitute_parameters(template: str, parameters: dict[str, Any]) -> str:
    """Replace each `{name}` in `template` that is a key of `parameters` with its value."""
    return re.sub(r"\{(\w+)\}", lambda match: str(parameters.get(match[1], match[0])), template)
