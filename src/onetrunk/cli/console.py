"""Console output of the commands: notices on standard error, and JSON for scripts."""

import argparse
import functools
import json
import sys


def print_notice(message: str) -> None:
    """Print `message` on standard error, after the program's name."""
    print(f"onetrunk: {message}", file=sys.stderr)


def is_interactive() -> bool:
    """Return whether standard error is a terminal, in which case progress is shown."""
    return sys.stderr.isatty()


def register_compilation_notice() -> None:
    """On a terminal, print one notice when Numba starts to compile, to explain the delay."""
    if not is_interactive():
        return
    from numba.core import event

    print_once = functools.cache(print_notice)

    class CompilationListener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            print_once("compiling the kernels, once for this installation")

        def on_end(self, _: event.Event) -> None:
            """Do nothing. The base class requires this method."""

    event.register("numba:compile", CompilationListener())


def add_json_option(parser: argparse._ActionsContainer) -> None:
    """Add `--json` to a parser or an argument group."""
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def print_json(document: object) -> None:
    """Print `document` as strict JSON, with null for NaN and infinities."""
    non_strict_json = json.dumps(
        document, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )
    print(json.dumps(json.loads(non_strict_json, parse_constant=lambda _: None), indent=2))
