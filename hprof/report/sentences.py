"""The sentences that the views share: what a suspect is, and where the RSS is."""

from hprof.analysis.suspects.suspect import Suspect
from hprof.report.formatting import counted, size

_MIB = 1 << 20
_BUFFERS = ("str", "bytes", "bytearray", "mmap")


def what_it_is(suspect: Suspect, rss_bytes: int, is_earlier: bool) -> str:
    amount = size(suspect.bytes)
    if 0 < suspect.bytes <= rss_bytes * 1.02:
        amount += (
            f", {min(max(suspect.bytes / rss_bytes, 0.01), 1):.0%} of the process{' then' * is_earlier},"
        )
    if suspect.kind == "native":
        return f"{amount} is native memory that no Python object owns"
    if suspect.kind == "allocated":
        return f"{amount} was allocated by one line and not freed"
    holders = _holders(suspect)
    if suspect.kind == "garbage":
        return f"{amount} is garbage in reference cycles, not yet collected: {holders}"
    if suspect.is_hidden_cycle:
        return f"{amount} is in cycles that the collector can't see, and will never free: {holders}"
    if suspect.is_frozen:
        return f"{amount} is garbage that gc.freeze() keeps from the collector: {holders}"
    if suspect.is_being_built:
        return f"{amount} is held by a call into C that has not returned yet: {holders}"
    if suspect.kind == "unrooted":
        return f"{amount} is kept alive by C code, which may have leaked references: {holders}"
    return f"{amount} is kept alive by {holders}"


def where_it_is(parts: dict[str, int]) -> str:
    """Such as "Where the 300 MiB is: objects 256 · native 19 · ...". Empty if the RSS is not known."""
    total = sum(parts.values())
    if total <= 0:
        return ""
    # Rounded so that the figures add up: the largest remainders go up.
    shown = {name: count // _MIB for name, count in parts.items()}
    for name in sorted(parts, key=lambda name: -(parts[name] % _MIB))[
        : round(total / _MIB) - sum(shown.values())
    ]:
        shown[name] += 1
    figures = " · ".join(f"{part_name(name)} {count:,}" for name, count in shown.items() if parts[name])
    return f"Where the {sum(shown.values()):,} MiB is: {figures}"


def fragmentation(parts: dict[str, int]) -> str | None:
    """A sentence, if much of the process is free memory that the allocators still hold."""
    free, total = parts.get("free", 0), sum(parts.values())
    if free < 16 * _MIB or free < total / 4:
        return None
    return (
        f"{free / _MIB:,.0f} MiB, {free / total:.0%} of the process, is fragmentation: "
        "freed memory that the allocators can reuse, but have not returned to the system."
    )


def part_name(key: str) -> str:
    return "free in allocators" if key == "free" else key


def _holders(suspect: Suspect) -> str:
    if suspect.is_chain:
        return f"{suspect.count:,} linked {suspect.type} objects"
    if suspect.is_estimate:
        return f"about {round(suspect.count, 2 - len(str(suspect.count))):,} {suspect.type} objects"
    has_entries = suspect.length and suspect.type not in _BUFFERS
    entries = f" with {counted(suspect.length, 'entry', 'entries')}" if has_entries else ""
    if suspect.count == 1:
        return f"one {suspect.type}{' object' if suspect.type in _BUFFERS else entries}"
    many = "threads" if suspect.type == "thread" else f"{suspect.type} objects"
    return f"{suspect.count:,} {many}{entries and f'{entries} in all'}"
