"""Where settings come from, and how they reach child processes."""

import os
from collections.abc import Iterable, Mapping

from hprof.config import mistakes
from hprof.config.file import find_file, flatten, normal_name
from hprof.errors import ConfigError

_INHERITED = "_HPROF_SETTINGS"


class Sources:
    """The layers above the options' defaults, weakest first: `defaults`, the file, variables, `settings`.

    Without a `file`, the current folder's is used, unless `search` is false.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
        defaults: Mapping[str, object] | None = None,
        *,
        search: bool = True,
        origin: str = "settings",
    ) -> None:
        self.file = os.path.abspath(file) if file else find_file() if search else None
        self.settings = flatten(settings or {}, origin)
        self.defaults = flatten(defaults or {}, origin)
        self.origin = origin

    @classmethod
    def from_environment(cls) -> "Sources":
        """What HPROF_CONFIG names, with the settings that a parent passed on."""
        file, inherited = os.environ.get("HPROF_CONFIG"), os.environ.get(_INHERITED)
        if not inherited:
            return cls(file)
        settings, defaults = _decode(inherited)
        return cls(file, settings, defaults, search=False, origin="--set")

    @classmethod
    def from_command_line(
        cls, file: str | None, assignments: Iterable[str], defaults: Mapping[str, object] | None = None
    ) -> "Sources":
        """From `-c FILE` and each `--set KEY=VALUE`; the last assignment to a key wins."""
        settings = dict(map(key_and_value, assignments))
        return cls(file or os.environ.get("HPROF_CONFIG"), settings, defaults, origin="--set")

    def to_environment(self) -> dict[str, str]:
        """The variables that start a child with these same sources, in whatever folder."""
        return {
            "HPROF": "1",
            "HPROF_CONFIG": self.file or "",
            _INHERITED: _encode(self.settings, self.defaults),
        } | mistakes.to_environment()

    def with_settings(self, settings: Mapping[str, object]) -> "Sources":
        merged = self.settings | flatten(settings, self.origin)
        return Sources(self.file, merged, self.defaults, search=False, origin=self.origin)


def key_and_value(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise ConfigError(f"--set {assignment}: expected KEY=VALUE, with an = and no spaces around it")
    return normal_name(key), unquoted(value)


def unquoted(text: str) -> str:
    """Quotes survive in env files and in arguments that no shell has read."""
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _encode(*layers: Mapping[str, object]) -> str:
    """As msgpack, which every profiled process has loaded anyway."""
    import msgpack

    def plain(value: object) -> object:
        return list(value) if isinstance(value, set) else str(value)

    return str(msgpack.packb(layers, default=plain, unicode_errors="surrogatepass").hex())


def _decode(text: str) -> tuple[dict[str, object], dict[str, object]]:
    import msgpack

    try:
        settings, defaults = msgpack.unpackb(bytes.fromhex(text), unicode_errors="surrogatepass")
        return dict(settings), dict(defaults)
    except (ValueError, TypeError):
        mistakes.report(f"{_INHERITED} is hprof's own variable, and has been changed")
        return {}, {}
