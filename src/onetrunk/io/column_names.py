"""Look up column names as users type them, and keep names unique."""

import difflib
from collections import Counter
from collections.abc import Iterable

from onetrunk.exceptions import DataError
from onetrunk.utils.formatting import format_names, quote_value


def _normalize_name(name: str) -> str:
    return " ".join(str(name).casefold().replace("_", " ").split())


class ColumnNames:
    """The column names of a file. A lookup ignores letter case, and treats `_` as a space."""

    def __init__(self, file: str, names: Iterable[str]) -> None:
        self.file, self.names = file, dict.fromkeys(names)
        self._names_by_key: dict[str, list[str]] = {}
        for name in self.names:
            self._names_by_key.setdefault(_normalize_name(name), []).append(name)

    def get(self, query: str) -> str | None:
        """Return the name that matches `query`, or None if there is no unique match."""
        if query in self.names:
            return query
        matches = self._names_by_key.get(_normalize_name(query), [])
        return matches[0] if len(matches) == 1 else None

    def find(self, query: str) -> str:
        """Return the name that matches `query`, or raise `DataError` with a suggestion."""
        if (name := self.get(query)) is not None:
            return name
        if closest := difflib.get_close_matches(_normalize_name(query), self._names_by_key, 1):
            hint = f"did you mean {format_names(self._names_by_key[closest[0]], conjunction='or')}?"
        else:
            hint = f"it has {format_names(self.names, 12)}"
        raise DataError(f"{self.file} has no column {quote_value(query)}: {hint}")

    def find_all(self, queries: Iterable[str]) -> list[str]:
        """Return the distinct matches of `queries`, each a name or a comma-separated list."""
        groups = ([query] if self.get(query) else str(query).split(",") for query in queries)
        return list(dict.fromkeys(self.find(query) for group in groups for query in group))


def validate_unique_names(
    names: Iterable[str], location: str, plural_noun: str = "columns"
) -> None:
    """Raise `DataError`, prefixed with `location`, if `names` contains a duplicate."""
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{location}: {count} {plural_noun} are named {quote_value(name)}")


def make_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Return `name`, with a numeric suffix if it is in `existing_names` in any letter case."""
    folded = {existing.casefold() for existing in existing_names}
    candidates = (f"{name}_{n}" if n > 1 else name for n in range(1, len(folded) + 2))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)
