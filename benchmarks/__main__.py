"""Runs the benchmarks, prints their figures as Markdown tables, and exits 1 if a target is missed."""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from benchmarks.harness import Figure

NAMES = [
    name
    for _, name, _ in iter_modules([str(Path(__file__).parent)])
    if name not in ("__main__", "harness", "first_release")
]


def row(figure: Figure) -> str:
    target = "" if figure.target is None else f"{figure.target:g} {figure.unit}"
    note = "; ".join(filter(None, ["**missed**" * figure.missed, figure.note]))
    return f"| {figure.name} | {figure.value:.4g} {figure.unit} | {target} | {note} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="fewer rounds and smaller heaps")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    missed = 0
    for name in arguments.names or NAMES:
        figures: list[Figure] = import_module(f"benchmarks.{name}").measure(arguments.quick)
        print(
            f"\n| {name} | Measured | Target | |\n|---|---|---|---|", *map(row, figures), sep="\n", flush=True
        )
        missed += sum(figure.missed for figure in figures)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
