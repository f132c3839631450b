"""Convert columns and schemas to documents and back."""

from typing import get_args

from onetrunk.data.schema import TICKS_PER_SECOND, Column, ColumnKind, Schema
from onetrunk.model.serialization.document import (
    Document,
    get_list,
    get_value,
    require,
)

# The values of the fields of `Column` that are saved only if they are set.
_OPTIONAL_FIELDS: dict[str, tuple[str | bool, ...]] = {
    "has_other": (True,),
    "decimal": (".", ","),
    "date_order": ("day-first", "month-first"),
    "duration_unit": tuple(TICKS_PER_SECOND),
}


def column_to_document(column: Column) -> Document:
    """Return the document of an input column or a target."""
    document: Document = {
        "name": column.name,
        "kind": column.kind,
        "categories": list(column.categories),
    }
    if column.missing_markers:
        document["missing"] = list(column.missing_markers)
    document |= {key: value for key in _OPTIONAL_FIELDS if (value := getattr(column, key))}
    return document


def column_from_document(document: Document) -> Column:
    """Return the validated column in `document`."""
    optional_fields = {key: document[key] for key in _OPTIONAL_FIELDS if key in document}
    for key, value in optional_fields.items():
        require(isinstance(value, str | bool) and value in _OPTIONAL_FIELDS[key], repr(key))
    column = Column(
        get_value(document, "name", str),
        get_value(document, "kind", str),
        tuple(get_list(document, "categories", str | bool | int | float)),
        tuple(get_list(document, "missing", str)) if "missing" in document else (),
        **optional_fields,
    )
    require(column.kind in get_args(ColumnKind), f"kind of the column {column.name!r}")
    require(len(column.codes) == len(column.categories), f"categories of {column.name!r}")
    require(column.kind == "categorical" or not column.has_other, f"'has_other' of {column.name!r}")
    return column


def schema_to_document(schema: Schema) -> Document:
    """Return the document of `schema`."""
    return {
        "columns": list(map(column_to_document, schema.columns)),
        "targets": list(map(column_to_document, schema.targets)),
        "named": schema.has_names,
    }


def schema_from_document(document: Document) -> Schema:
    """Return the validated schema in `document`."""
    columns = tuple(map(column_from_document, get_list(document, "columns", dict)))
    targets = tuple(map(column_from_document, get_list(document, "targets", dict)))
    require(columns and targets, "schema: it has no columns or no targets")
    require(len({column.name for column in columns}) == len(columns), "duplicate column name")
    require(not any(target.has_other for target in targets), "'has_other' of a target")
    return Schema(columns, targets, get_value(document, "named", bool))
