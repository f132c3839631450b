"""The exceptions for invalid user input."""


class OnetrunkError(ValueError):
    """Base class of the errors that a user can correct. The message names the cause.

    Examples
    --------
    >>> from onetrunk import OnetrunkError, read_table
    >>> try:
    ...     read_table("examples/credit.csv", header=-1)
    ... except OnetrunkError as error:
    ...     print(error)
    header must be a line number from 1, or 0 for no header; got -1
    """


class DataError(OnetrunkError):
    """Raised when a table or a data file is invalid.

    Examples
    --------
    >>> from onetrunk import DataError, read_table
    >>> try:
    ...     read_table("examples/credit.csv", ignore=["porpose"])
    ... except DataError as error:
    ...     print(error)
    examples/credit.csv has no column 'porpose': did you mean 'purpose'?
    """


class ParameterError(OnetrunkError):
    """Raised when a parameter is invalid, or is incompatible with the data.

    Examples
    --------
    >>> from onetrunk import ParameterError, read_table
    >>> try:
    ...     read_table("examples/credit.csv", decimal=";")
    ... except ParameterError as error:
    ...     print(error)
    decimal must be '.' or ','; got ';'
    """


class ModelFileError(OnetrunkError):
    """Raised when a model cannot be saved, or a model file cannot be loaded.

    The file may be corrupt, of another type, or in a newer format version.

    Examples
    --------
    >>> from onetrunk import ModelFileError, load
    >>> try:
    ...     load("examples/credit.csv")
    ... except ModelFileError as error:
    ...     print(error)
    examples/credit.csv is not a onetrunk model...
    """


class MissingExtraError(OnetrunkError, ImportError):
    """Raised when an optional dependency is not installed."""
