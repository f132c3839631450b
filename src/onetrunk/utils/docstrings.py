"""Compose numpydoc docstrings, so that text which several estimators share is written once."""

import inspect
import re
import textwrap
from collections.abc import Iterable

# In numpydoc's order.
_SECTION_TITLES = (
    "Parameters",
    "Attributes",
    "Returns",
    "Yields",
    "Raises",
    "See Also",
    "Notes",
    "References",
    "Examples",
)
_DESCRIPTION_WIDTH = 88


def _find_section(docstring: str, *titles: str) -> re.Match[str] | None:
    return re.search(rf"^\s*({'|'.join(titles)})\n *-+$", docstring, re.MULTILINE)


def has_section(docstring: str, title: str) -> bool:
    """Return whether `docstring` has a numpydoc section named `title`."""
    return _find_section(docstring, title) is not None


def format_entry(name: str, type_text: str, description: str) -> str:
    """Return one entry of a section: `name : type_text`, then the indented `description`."""
    lines = textwrap.wrap(" ".join(description.split()), _DESCRIPTION_WIDTH, break_on_hyphens=False)
    return "\n    ".join([f"{name} : {type_text}", *lines])


def insert_section(docstring: str, title: str, entries: Iterable[str]) -> str:
    """Return `docstring` with the section `title` in numpydoc's order, unless it has one."""
    body = "\n".join(entries)
    if not body or has_section(docstring, title):
        return docstring
    text = inspect.cleandoc(docstring)
    next_section = _find_section(text, *_SECTION_TITLES[_SECTION_TITLES.index(title) :])
    index = next_section.start() if next_section else len(text)
    parts = text[:index].strip(), f"{title}\n{'-' * len(title)}\n{body}", text[index:].strip()
    return "\n\n".join(filter(None, parts))
