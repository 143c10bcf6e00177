"""What its label adds to a request or a task, in each framework."""

from benchmarks.harness import PYTHON, WORKLOADS, Figure, installed, run

FRAMEWORKS = ("flask", "django", "starlette", "fastapi", "celery", "dask")


def measure(quick: bool) -> list[Figure]:
    figures = []
    for name in filter(installed, FRAMEWORKS):
        printed = run([PYTHON, WORKLOADS / "labelled_request.py", name, 200 if quick else 1000]).stdout
        added, plain = map(float, printed.split())
        figures.append(Figure(f"a label in {name}, CPU time added", added, "µs", 2, f"to {plain:.3g} µs"))
    return figures
