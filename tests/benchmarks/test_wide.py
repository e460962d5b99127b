"""`wide` takes minutes to find that it has left something out, so this reads its source instead."""

import inspect
import re

from tests.benchmarks import wide_commands, wide_rpcs
from tests.benchmarks.wide_interfaces import command_names, rpc_name
from tests.support.rpcs import RPCS


def test_the_wide_benchmark_times_every_rpc():
    calls = r"\btimed(?:\.acting_as\(.*?\))?\.(?:opened\(\s*\")?(\w+)"
    timed = set(map(rpc_name, re.findall(calls, inspect.getsource(wide_rpcs))))

    assert RPCS.keys() - timed == set(), "Call these in tests/benchmarks/wide_rpcs.py."


def test_the_wide_benchmark_times_every_command():
    calls = r"\btimed(?:\.timing)?\(\s*\"([a-z -]+)\""
    timed = set(re.findall(calls, inspect.getsource(wide_commands)))

    assert set(command_names()) == timed | wide_commands.UNTIMED.keys(), "See wide_commands.py."
