"""Ways to time a call, and to print what was found. Peers' environments import this too."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

ROUNDS = 3


def rate(call, callers, seconds=1.0):
    """Calls a second, with each caller waiting for its answer. `call` is given a serial number."""
    serial, began = count(), time.perf_counter()

    def keep_calling(_):
        done = 0
        while time.perf_counter() < began + seconds:
            call(next(serial))
            done += 1
        return done

    with ThreadPoolExecutor(callers) as threads:
        return sum(threads.map(keep_calling, range(callers))) / (time.perf_counter() - began)


def seconds(call, *arguments):
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def latencies(call, for_seconds=1.0, at_least=3):
    found, serial, end = [], count(), time.perf_counter() + for_seconds
    while time.perf_counter() < end or len(found) < at_least:
        found.append(seconds(call, next(serial)))
    return found


def p50(call, for_seconds=1.0):
    return statistics.median(latencies(call, for_seconds))


def p99(values):
    return sorted(values)[len(values) * 99 // 100]


def alternate(contenders):
    """The median of each contender's rounds. They take turns, so that drift hits all alike."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in contenders}


def duration(value):
    unit, factor = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-4 else ("µs", 1e6)
    return f"{value * factor:.3g} {unit}"


def per_second(value):
    return f"{value:,.0f}/s"


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
