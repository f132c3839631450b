"""Import optional dependencies."""

import importlib
from types import ModuleType

from onetrunk.exceptions import MissingExtraError


def import_optional(module: str, package: str, extra: str) -> ModuleType:
    """Import `module`, or raise `MissingExtraError` with the commands that install it.

    `package` is its distribution name, and `extra` is the onetrunk extra that requires it.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this feature requires the "{extra}" extra: run  pip install "{package}"  '
            f'(or  pip install ".[{extra}]"  in a clone)'
        ) from error
