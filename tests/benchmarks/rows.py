"""The command line of a benchmark whose rows can each be run alone."""

import argparse
import os
import platform
from pathlib import Path

from tests.benchmarks import timing

SMALL_STORE = 10_000


def parser(about):
    found = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument("--stores", type=Path, help="a folder that keeps built stores between runs")
    found.add_argument("--size", type=int, default=1_000_000, help="the large store's entries")
    return found


def read_options(parser, rows):
    """Their `rows` are the chosen functions, in the order given."""
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(rows)}; by default, all")
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"There is no row {min(unknown)}. Choose from {', '.join(rows)}.")
    options.rows = [rows[name] for name in options.rows or rows]
    timing.ROUNDS = options.rounds
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    return options
