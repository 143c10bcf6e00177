"""The declaration of one setting."""

from typing import Any, Literal, NamedTuple

from hprof.errors import ConfigError

Kind = Literal["bool", "int", "float", "size", "duration", "fraction", "text", "list", "choice"]


class Option(NamedTuple):
    """A setting, as returned from `hprof_options`.

    `key` is "section.name", where a plugin's section is its entry point's name. `default`, `minimum`
    and `maximum` may be written as a user would write them. A "size" is read as bytes, a "duration"
    as seconds, a "fraction" as 0 to 1, and a "list" as a tuple of text. `words` are further values
    that stand for themselves, such as "auto"; a "choice" has only those.
    """

    key: str
    kind: Kind
    default: object
    help: str = ""
    words: tuple[str, ...] = ()
    minimum: float | str | None = None
    maximum: float | str | None = None

    def parse(self, value: object) -> Any:
        """Read a value from elsewhere as a config file's would be read. Raises ConfigError."""
        from hprof.config.values import parse

        try:
            return parse(self, value)
        except ValueError as error:
            raise ConfigError(f"{self.key} = {value!r:.80}: {error}") from None
