"""Format names, values, counts and options for messages."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_command_line: ContextVar[bool] = ContextVar("is_command_line", default=False)


def quote_value(value: object, max_length: int = 60, *, typographic: bool = False) -> str:
    """Return `value` as quoted text, truncated to `max_length` characters.

    The default is a Python literal, which is always on one line. With `typographic=True`, the text
    is put between curly quotes and is not escaped.
    """
    text = str(value)
    if len(text) > max_length:
        text = f"{text[: max_length - 3]}..."
    return f"“{text}”" if typographic else repr(text)


def format_names[T](
    names: Iterable[T],
    limit: int = 5,
    *,
    conjunction: str | None = None,
    quote: Callable[[T], str] = quote_value,
) -> str:
    """Join the first `limit` names and count the rest, as in `'a', 'b' and 4 more`.

    `conjunction`, such as "and" or "or", precedes the last item in place of a comma. `quote`
    formats each name: pass `str` for no quotes.
    """
    items = [quote(name) for name in names]
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
        conjunction = conjunction or "and"
    if conjunction and len(items) > 1:
        return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
    return ", ".join(items)


def format_count(count: float, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`: `1 row`, `0.5 rows`, `1,200 classes`."""
    number = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
    if number == "1":
        return f"1 {noun}"
    return f"{number} {noun}{'es' if noun.endswith(('s', 'x', 'ch', 'sh')) else 's'}"


def format_option(name: str, value: object = ...) -> str:
    """Return the parameter `name`, with `value` if given, in the syntax that the caller uses.

    The result is `decimal=","` by default, and `--decimal ,` inside `use_command_line_options`,
    where `True` gives the flag alone, a list repeats the flag, and a dict of lists gives
    `--flag key=a,b` for each key.
    """
    if not _is_command_line.get():
        return name if value is ... else f"{name}={_format_literal(value)}"
    flag = f"--{name.replace('_', '-')}"
    if value is ... or value is True:
        return flag
    if isinstance(value, dict):
        value = [f"{key}={','.join(items)}" for key, items in value.items()]
    items = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in items)


def _format_literal(value: object) -> str:
    """Return `value` as a Python literal whose strings have double quotes."""
    if isinstance(value, str | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


@contextmanager
def use_command_line_options() -> Iterator[None]:
    """Make `format_option` return command-line flags in the current context.

    A worker thread does not inherit the context: run its task with `contextvars.copy_context`.
    """
    with _is_command_line.set(True):
        yield
