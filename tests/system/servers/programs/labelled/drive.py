"""Calls one framework's application with hprof and without it. `before` starts hprof ahead of the import."""

import importlib
import inspect
import json
import sys

import probe

import hprof


def behaviour():
    """All that the application could tell apart."""
    answers = [application.call(request) for request in application.EXPECTED]
    try:
        application.call("GET /fail")
    except KeyError as error:
        answers.append(probe.frames_of(error))
    return answers + [
        (name, str(inspect.signature(value)), value.__qualname__, inspect.iscoroutinefunction(value))
        for owner in application.AMENDED
        for name, value in vars(owner).items()
        if inspect.isfunction(value)
    ]


def wrappers():
    members = (value for owner in application.AMENDED for value in vars(owner).values())
    functions = (value.fget if isinstance(value, property) else value for value in members)
    return sum(
        inspect.isfunction(each) and "hprof_frameworks" in each.__code__.co_filename for each in functions
    )


if sys.argv[2] == "before":
    hprof.start()
application = importlib.import_module(f"with_{sys.argv[1]}")
if sys.argv[2] == "after":
    behaviour()
    hprof.start()
profiled, wrapped = behaviour(), wrappers()
probe.note()
hprof.current().stop()
found = {
    "seen": probe.SEEN,
    "expected": [*application.EXPECTED.values(), ""],
    "wrappers": [wrapped, wrappers()],
}
print(json.dumps(found | {"profiled": profiled, "plain": behaviour()}))
