"""Works out which installed packages are the application, from what the process noted and from its stacks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from hprof.dumpfile.model import Frame
from hprof.system.hosts import HOSTS, top_name
from hprof.system.places import IMPORTER, Places, is_within

# The largest stacks, each with its live bytes.
Weighed: TypeAlias = Sequence[tuple[Sequence[Frame], int]]

# An entry point is only a runner if it calls the project's code for this share of what is allocated.
_RUNNER_SHARE = 0.5
# A server runs a project, and no installed application, if the project has so much beside the best package.
_PROJECT_SHARE = 0.1


def application_of(process: Mapping[str, Any], places: Places, stacks: Callable[[], Weighed]) -> set[str]:
    """The stacks are asked for only if the process's own word leaves a doubt."""
    if (evidence := process.get("application")) is None:
        return _from_stacks_alone(process.get("program", ""), places, stacks())
    packages = set(evidence.get("told", ()))
    if (entry := evidence.get("entry")) and not _is_runner(entry, places, stacks()):
        packages.update(entry)
    if not packages and (unrequired := evidence.get("unrequired")):
        return _served(places, stacks(), unrequired)
    return packages


def _from_stacks_alone(program: str, places: Places, stacks: Weighed) -> set[str]:
    """Older files have only the program's name: that of a script, a launcher or a module."""
    entries: Counter[str] = Counter()
    for stack, weight in stacks:
        outer = (places.of(frame.file) for frame in _inwards(stack))
        first, second, *_ = *(place for place in outer if place.kind != "standard"), None, None
        if first and first.kind == "launcher" and second and second.kind == "installed":
            entries[top_name(second.module)] += weight
        elif first and first.kind == "installed" and top_name(first.module) == top_name(program):
            entries[top_name(program)] += weight
    entry = [name for name, _ in entries.most_common(1)]
    if program.endswith(".py") or program == "python -c":
        return set()
    if entry and entry[0] not in HOSTS:
        return set() if _is_runner(entry, places, stacks) else set(entry)
    return _served(places, stacks, None) if entry or top_name(program) in HOSTS else set()


def _is_runner(entry: Collection[str], places: Places, stacks: Weighed) -> bool:
    called = project = 0
    for stack, weight in stacks:
        if not any(frame.file.startswith(IMPORTER) for frame in stack):
            own = (is_within(places.of(frame.file).module, entry) for frame in stack if not frame.native)
            if any(own):
                called += weight
                project += weight * _calls_the_project(stack, places)
    return project > called * _RUNNER_SHARE


def _served(places: Places, stacks: Weighed, candidates: Sequence[Sequence[str]] | None) -> set[str]:
    """The packages of the distribution that a server calls for the most bytes. With None, any package."""
    votes: Counter[tuple[str, ...]] = Counter()
    project = 0
    for stack, weight in stacks:
        if _calls_the_project(stack, places):
            project += weight
        elif module := _first_guest(stack, places):
            for packages in [[top_name(module)]] if candidates is None else candidates:
                votes[tuple(packages)] += weight * is_within(module, packages)
    best, most = max(votes.items(), key=lambda vote: vote[1], default=((), 0))
    return set(best) if most * _PROJECT_SHARE > project else set()


def _calls_the_project(stack: Sequence[Frame], places: Places) -> bool:
    """Whether installed code calls a function of the project's. Reading a settings file is not that."""
    is_called = False
    for frame in _inwards(stack):
        kind = places.of(frame.file).kind
        if kind == "project" and is_called and not frame.function.startswith("<"):
            return True
        is_called |= kind == "installed"
    return False


def _first_guest(stack: Sequence[Frame], places: Places) -> str | None:
    """The outermost installed module that is no host's, unless a host has an `import` statement for it."""
    is_in_host = False
    for frame in _inwards(stack):
        kind, module = places.of(frame.file)
        if frame.file.startswith(IMPORTER) and is_in_host:
            return None
        is_in_host = kind == "installed"
        if is_in_host and top_name(module) not in HOSTS:
            return module
    return None


def _inwards(stack: Sequence[Frame]) -> Iterable[Frame]:
    return (frame for frame in reversed(stack) if not frame.native)
