"""Parse the command line, run the command, and map its exceptions to exit codes."""

import argparse
import gc
import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import onetrunk
from onetrunk.cli import commands
from onetrunk.cli.console import print_notice
from onetrunk.exceptions import OnetrunkError
from onetrunk.utils.formatting import use_command_line_options

EXIT_USER_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141

_PRIMARY_COMMANDS = ("train", "show", "predict", "evaluate")  # listed first in the help


class _ArgumentParser(argparse.ArgumentParser):
    """A parser whose error message refers to `--help` and omits the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USER_ERROR, f"{self.prog}: {message}\nSee '{self.prog} --help'.\n")


def _build_parser() -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = _ArgumentParser(
        "onetrunk",
        description="Scorecards, decision trees and tree ensembles that people can read.",
        epilog="example:\n  onetrunk train credit.csv --target class -o credit.onetrunk",
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"onetrunk {onetrunk.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    command_names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in dict.fromkeys([*_PRIMARY_COMMANDS, *command_names]):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, epilog=examples, formatter_class=formatter
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run_command=module.run_command)
    return parser


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "out of memory"  # a MemoryError usually has no message


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments` (default: `sys.argv`), and return its exit code."""
    options = _build_parser().parse_args(arguments)
    try:
        with use_command_line_options(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_notice(str(message))
            exit_code = options.run_command(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The interpreter flushes standard output at exit, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except (OnetrunkError, OSError, MemoryError) as error:
        print_notice(_format_error(error))
        return EXIT_USER_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return exit_code


def run_program() -> NoReturn:
    """Configure the process, call `main` and exit. This is the console script's entry point."""
    # Garbage collection over the objects of imported libraries would slow startup and exit.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack characters in the data
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_code = main()
    gc.freeze()
    sys.exit(exit_code)
