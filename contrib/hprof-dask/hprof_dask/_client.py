"""Gathers what the workers know into one report."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dask.utils import format_bytes
from distributed import Client

import hprof
from hprof_dask._worker import NAME, examine

_SHOWN_TASKS = 5


class Report(dict[str, Any]):
    """`verdict`, `tasks`, `workers` and `unreachable`, as plain data. Printed, it is text."""

    def __str__(self) -> str:
        escaped = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in _lines(self))
        return "\n".join(escaped)

    __repr__ = __str__


def report(client: Client, *, snapshot: bool = True, timeout: float = 30) -> Report:
    """Tell of the workers that died and, from a new snapshot, of those that live.

    Waits up to `timeout` seconds for workers that are being restarted.
    """
    answers: dict[str, list[dict[str, Any]]] = {}
    asked: set[str] = set()
    deadline = time.monotonic() + timeout
    while True:
        if workers := sorted(client.nthreads().keys() - asked):  # type: ignore[no-untyped-call]
            for worker, answer in client.run(examine, snapshot, workers=workers, on_error="return").items():
                if isinstance(answer, hprof.Error):
                    raise answer
                if isinstance(answer, dict):
                    answers[answer["seat"]] = answer["lives"]
                    asked.add(worker)
        seats = _seats(client)
        if not seats and not answers:
            raise hprof.Error("no worker is profiled: first call client.register_plugin(HprofPlugin())")
        missing = [
            {"address": seat, "folder": folder} for seat, folder in seats.items() if seat not in answers
        ]
        if not missing or time.monotonic() > deadline:
            return _merge([life for lives in answers.values() for life in lives], missing)
        time.sleep(0.2)


def _seats(client: Client) -> dict[str, str]:
    """The folder of each nanny, or lone worker, that the latest plugin was set up on and has not left."""
    events = [event for _, event in client.get_events(NAME)]
    session = next((event["session"] for event in reversed(events) if event["folder"]), None)
    folders = {event["seat"]: event["folder"] for event in events if event["session"] == session}
    return {seat: folder for seat, folder in folders.items() if folder}


def _merge(lives: list[dict[str, Any]], unreachable: list[dict[str, str]]) -> Report:
    lives.sort(key=lambda life: (not _died(life), -(life.get("rss_bytes") or 0)))
    live: Counter[str] = Counter()
    for life in lives:
        life["task"] = _culprit(life)
        live.update({task["name"]: task["live_bytes"] for task in life.get("tasks", [])})
    deaths = Counter(life["task"]["name"] for life in lives if _died(life) and life["task"])
    names = sorted({*live, *deaths}, key=lambda name: (-deaths[name], -live[name], name))
    tasks = [{"name": name, "live_bytes": live[name], "workers_killed": deaths[name]} for name in names]
    return Report(verdict=_verdict(lives, tasks), tasks=tasks, workers=lives, unreachable=unreachable)


def _died(life: dict[str, Any]) -> bool:
    return not life["alive"] and life.get("reason", "killed") in ("killed", "near_limit", "memory_error")


def _culprit(life: dict[str, Any]) -> dict[str, str] | None:
    """The task whose allocations are most of what lives; or the running one, if its request was larger."""
    largest = next(iter(life.get("tasks", [])), None)
    requested = (life.get("failed_request") or {}).get("bytes", 0)
    if largest and (largest["live_bytes"] >= requested or not life["running"]):
        return {"name": largest["name"], "key": largest["key"]}
    running: list[dict[str, str]] = life["running"]
    return running[0] if len({task["name"] for task in running}) == 1 else None


def _verdict(lives: list[dict[str, Any]], tasks: list[dict[str, Any]]) -> str:
    died = sum(map(_died, lives))
    sentence = f"{died} worker{'s' * (died != 1)} died." if died else "No worker died."
    if not tasks:
        return sentence
    name, killed = tasks[0]["name"], tasks[0]["workers_killed"]
    if killed == died > 0:
        return f"{sentence} Task {name} took the most memory."
    if killed:
        shares = (f"{task['name']} in {task['workers_killed']}" for task in tasks if task["workers_killed"])
        return f"{sentence} The task that took the most memory was {', '.join(shares)}."
    amount = format_bytes(tasks[0]["live_bytes"])
    return f"{sentence} Task {name} allocated the most that is still alive: {amount}."


def _lines(report: Report) -> Iterator[str]:
    yield report["verdict"]
    for life in report["workers"]:
        yield ""
        yield f"Worker {life['worker']}: {life.get('verdict') or life['error']}"
        for task in life.get("tasks", [])[:_SHOWN_TASKS]:
            yield f"  task       {task['name']}: {format_bytes(task['live_bytes'])} (last key: {task['key']})"
        if life["running"]:
            yield f"  running    {', '.join(task['key'] for task in life['running'])}"
        # An idle worker's largest owners are Dask's own modules.
        for suspect in life.get("suspects", [])[: 1 if life.get("tasks") or _died(life) else 0]:
            yield f"  owner      {suspect['summary']}"
            if suspect["kind"] == "retained":
                yield f"  kept by    {' → '.join(suspect['path'])}"
            for at in filter(None, (site["location"] for site in suspect["sites"][:1])):
                yield f"  allocated  {at['file']}:{at['line']} in {at['function']}    {at['source']}"
        yield f"  more       hprof report {life['folder']}"
    for seat in report["unreachable"]:
        yield ""
        yield f"No answer from {seat['address']}. Its dumps are in {seat['folder']}"
