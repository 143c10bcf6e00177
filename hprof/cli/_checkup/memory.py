"""Whether a lack of memory would be seen, and whether its dump would have somewhere to go."""

import os
import tempfile
from collections.abc import Iterator

from hprof.cli._checkup import Finding
from hprof.config.resolve import Config
from hprof.hooks.manager import PluginManager
from hprof.report.formatting import size
from hprof.system import cgroups, limits, output_folder, proc
from hprof.system.mounts import Mount, mount_of, read_mounts

_SOURCES = {
    "cgroup": "the cgroup's limit",
    "address_space": "the limit on address space (ulimit -v)",
    "data": "the limit on data (ulimit -d)",
    "machine": "the machine's memory",
    "config": "oom.limit, on the RSS",
}
_MOVE = "set output_dir, or HPROF_OUTPUT_DIR, to a folder on a disk or a mounted volume"


def check_plugins(plugins: PluginManager, config: Config) -> Iterator[Finding]:
    for plugin in plugins.states():
        if plugin.state == "failed":
            advice = f"reinstall it, or add {plugin.name} to plugins.disable"
            yield Finding("plugins", "warn", f"{plugin.name} {plugin.error}", advice)
    if not config.get("oom.enabled"):
        yield Finding(
            "oom", "fail", "it is off, so running out of memory leaves no dump", _turn_on("oom", config)
        )
    if not config.get("sampling.enabled"):
        detail = "it is off, so dumps name no allocating line, and a sudden kill leaves no recorder file"
        yield Finding("sampling", "warn", detail, _turn_on("sampling", config))


def _turn_on(name: str, config: Config) -> str:
    key = f"{name}.enabled"
    return f"set {key} = true" if key in config else f"take {name} out of plugins.disable"


def check_limit(config: Config) -> Finding:
    (limit, details), threshold = _limit(config), config.get("oom.threshold", 0.9)
    if limit is None:
        advice = 'mount /proc, or set oom.limit to a size such as "2GiB"'
        return Finding("memory limit", "fail", "no limit could be read", advice)
    source = (
        "the cgroup's memory.high, past which the kernel all but stops it"
        if details.throttles
        else _SOURCES[limit.kind]
    )
    detail = f"{size(limit.limit_bytes)}, {source}"
    if details.swap_bytes:
        detail += f", of which {size(details.swap_bytes)} is swap"
    if not _is_measured(limit, details):
        detail += ", but the system does not tell how much is in use, so no dump comes before it"
        return Finding("memory limit", "fail", detail, "mount /proc, with a statm file for each process")
    if limit.kills:
        detail += f", with {size(limit.used_bytes)} in use"
    detail += f"; the dump is taken at {size(limit.limit_bytes * threshold)}"
    soft = config.get("oom.limit", "auto")
    if soft != "auto" and limit.kind != "config":
        detail += f". oom.limit, {size(soft)}, can't be reached"
        return Finding("memory limit", "warn", detail, 'lower oom.limit, or set it to "auto"')
    if doubt := _doubt(details):
        return Finding(
            "memory limit",
            "warn",
            f"{detail}. {doubt}",
            "set oom.limit to the most that one process may take",
        )
    if limit.kind == "machine" and _is_in_container():
        advice = "if this container has a limit that can't be seen from inside, give it as oom.limit"
        return Finding("memory limit", "warn", detail, advice)
    if limit.kills and limit.limit_bytes * (1 - threshold) < max(limit.limit_bytes / 25, 8 << 20):
        detail += ", which leaves it little room"
        return Finding("memory limit", "warn", detail, "lower oom.threshold")
    return Finding("memory limit", "ok", detail)


def _is_measured(limit: limits.Limit, details: limits.Details) -> bool:
    if limit.kills and not details.counts_only_rss:
        return True
    try:
        own = proc.memory()
    except (OSError, ValueError):
        return False
    return {"address_space": own.size, "data": own.data}.get(limit.kind, own.resident) > 0


def _doubt(details: limits.Details) -> str | None:
    if details.counts_only_rss:
        return "The cgroup does not tell its usage, so each process counts only its own RSS"
    if details.is_inherited:
        return (
            "Other containers may share this limit, and their usage can't be seen, so dumps come earlier too"
        )
    if details.counts_cache:
        return "The cgroup has no usable memory.stat, so cached files count as in use, and may cause a dump"
    return None


def check_folder(config: Config) -> Iterator[Finding]:
    """Makes nothing that stays: a folder that does not exist yet is judged by the one it would be made in."""
    folder = existing = output_folder.absolute_path(output_folder.current_folder(), config["output_dir"])
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    try:
        with tempfile.TemporaryFile(dir=existing):
            disk = os.statvfs(existing)
    except OSError as error:
        advice = f"{_MOVE} that user {os.geteuid()} can write to"
        yield Finding("output folder", "fail", f"{folder} can't be written: {error.strerror}", advice)
        return
    yield _check_survival(folder, mount_of(existing, read_mounts(cgroups.PROC)))
    yield _check_space(disk.f_bavail * disk.f_frsize if disk.f_blocks else None, config)


def _check_survival(folder: str, mount: Mount | None) -> Finding:
    if mount is None:
        return Finding("output folder", "ok", f"{folder} can be written")
    if mount.is_in_memory:
        detail = f"{folder} is on {mount.kind}: files there take memory, so dumps may be cut, and don't last"
        return Finding("output folder", "warn", detail, _MOVE)
    if "kubernetes.io~empty-dir" in mount.root:
        detail = f"{folder} is an emptyDir: it survives a restart of the container, but not the pod's removal"
        advice = "to keep dumps longer, use a persistent volume or the shipping plugin"
        return Finding("output folder", "ok", detail, advice)
    if mount.point == "/" and (mount.kind.endswith(("overlay", "overlayfs")) or _is_in_container()):
        detail = f"{folder} is in the container's own file system, and would not survive its replacement"
        advice = "mount a volume (docker run -v, or a Kubernetes volume) and set output_dir to it"
        return Finding("output folder", "warn", detail, advice)
    if "/systemd-private-" in mount.root:
        detail = f"{folder} is in the service's private /tmp, and would not survive its stop"
        return Finding("output folder", "warn", detail, "set output_dir to the unit's StateDirectory")
    return Finding("output folder", "ok", f"{folder} is on {mount.kind}, and survives the process")


def _check_space(free: int | None, config: Config) -> Finding:
    (limit, _), budget = _limit(config), config["disk_budget"]
    needed = limit.limit_bytes * output_folder.DUMP_SHARE if limit else 0
    detail = f"{'' if free is None else f'{size(free)} free, '}disk_budget is {size(budget)}"
    if needed:
        detail += f"; a dump of small objects at the limit may take {size(needed)}"
    advice = "free some space, or set output_dir to a larger disk"
    if free is not None and free < 1 << 20:
        return Finding("disk space", "fail", detail, advice)
    if free is not None and free < min(needed, budget):
        return Finding("disk space", "warn", detail, advice)
    if budget < needed:
        return Finding("disk space", "warn", detail, "raise disk_budget, or such a dump is cut short")
    return Finding("disk space", "ok", detail)


def _limit(config: Config) -> tuple[limits.Limit | None, limits.Details]:
    """The one that a program would reach first. Of the cgroups, that is the one with the least room."""
    measured = limits.measure_in_detail()
    found = [pair for pair in measured if pair[0].kind == "cgroup"][:1]
    found += [pair for pair in measured if pair[0].kind != "cgroup"]
    if (soft := config.get("oom.limit", "auto")) != "auto":
        found = [pair for pair in found if pair[0].kind != "machine"]
        found.insert(0, (limits.Limit("config", 0, soft), limits.Details()))
    if not found:
        return None, limits.Details()
    return min(found, key=lambda pair: pair[0].limit_bytes)


def _is_in_container() -> bool:
    marks = ("/.dockerenv", "/run/.containerenv")
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, marks))
