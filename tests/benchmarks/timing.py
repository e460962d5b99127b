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
    return _medians([_round(contenders) for _ in range(ROUNDS)])


def race(ours, rivals, *, higher_wins):
    """As `alternate`, but a rival that is under half as fast as another gets only one round."""
    first = _round(ours | rivals)
    speeds = {name: first[name] if higher_wins else 1 / first[name] for name in rivals}
    close = {name: rivals[name] for name in rivals if 2 * speeds[name] >= max(speeds.values())}
    found = _medians([first, *(_round(ours | close) for _ in range(ROUNDS - 1))])
    return found, {name: found.pop(name) for name in close}


def _round(contenders):
    return {name: measure() for name, measure in contenders.items()}


def _medians(rounds):
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[-1]}


def duration(value):
    unit, factor = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-4 else ("µs", 1e6)
    return f"{value * factor:.3g} {unit}"


def per_second(value):
    return f"{value:,.0f}/s"


def mebibytes(value):
    return f"{value:.0f} MiB"


def compare(work, ours, others, show, target=None):
    """A row against the best of the others. Above 1, Playgate is ahead."""
    if not others:
        row(work, show(ours), "", "", "")
        return
    is_rate = show is per_second
    best = (max if is_rate else min)(others, key=others.get)
    ratio = ours / others[best] if is_rate else others[best] / ours
    goal = verdict(f"at least {target:g}", ratio >= target) if target else ""
    row(work, show(ours), f"{best} {show(others[best])}", f"**{ratio:.3g}**", goal)


def at_most(work, limit, times):
    """A row of two named times, of which the first may be `limit` times the second."""
    (_, ours), (name, other) = times.items()
    goal = verdict(f"at most {limit:g}", ours <= limit * other)
    row(
        work, duration(ours), f"{name} {duration(other)}", f"{ours / other:.3g} times as long", goal
    )


def verdict(target, is_met):
    return target if is_met else f"{target}, **missed**"


def header_of_ratios():
    header("Work", "Playgate", "Beside", "Ratio", "Target")


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
