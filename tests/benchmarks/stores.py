"""Builds the stores that `targets`, `released` and `growth` use, ahead of time.

They work on copies, so one folder serves any number of runs, one at a time. Delete the folder when
the format of the store changes.
"""

from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks import released, rows
from tests.benchmarks.rig import THIS_TREE, Rig

if __name__ == "__main__":
    parser = rows.parser(__doc__)
    options = parser.parse_args()
    if not options.stores:
        parser.error("Name a folder with --stores.")
    released.install()
    with Rig(options.stores) as rig:
        rig.build(rows.SMALL_STORE)
        with ThreadPoolExecutor() as threads:
            list(threads.map(rig.build, [options.size] * 2, [THIS_TREE, released.RELEASE]))
