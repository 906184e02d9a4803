"""Measures libstat beside native runs, glibc's memusage, heaptrack and jemalloc's profiler.

examples:
  make bench
  make bench ARGS='real --only lua --peers libstat --repeats 15'
  make bench ARGS='loops --only "malloc*" --peers libstat,memusage'
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from measure import PEERS, Bench, Case, Failed
from suites import SUITES


def parse_arguments() -> argparse.Namespace:
    captions = "\n".join(f"  {name:13} {suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{captions}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="the default is all of them")
    parser.add_argument("--only", default="*", metavar="GLOB,...", help="rows to run")
    parser.add_argument("--peers", default=",".join(PEERS), metavar="PEER,...", help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s; heaptrack runs once")
    parser.add_argument("--best", action="store_true", help="take the fastest repeat, not the median")
    parser.add_argument("--build", type=Path, default=Path("build"), help="default: %(default)s")
    arguments = parser.parse_args()
    for given, known in ((arguments.suites, list(SUITES)), (arguments.peers.split(","), PEERS)):
        for name in set(given) - set(known):
            parser.error(f"'{name}' is not one of {', '.join(known)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()

    def select(cases: Iterable[Case]) -> list[Case]:
        return [
            case for case in cases if any(fnmatchcase(case.name, glob) for glob in arguments.only.split(","))
        ]

    status = 0
    with tempfile.TemporaryDirectory(prefix="libstat-bench-") as scratch:
        bench = Bench(
            arguments.build.resolve(),
            Path(scratch),
            arguments.repeats,
            arguments.best,
            arguments.peers.split(","),
        )
        for name in arguments.suites or SUITES:
            print(f"\n{name}: {SUITES[name].__doc__}")
            try:
                for label, *cells in SUITES[name](bench, select):
                    print(f"{label:26}" + "".join(f"{cell:>16}" for cell in cells), flush=True)
            except FileNotFoundError as error:
                sys.exit(f"{error.filename} is missing: run scripts/install-packages.sh bench")
            except Failed as error:
                print(error, file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
