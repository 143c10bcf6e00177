"""The declaration of one setting, and the check of a value against it."""

from typing import Any, Literal, NamedTuple

from hprof.config.values import READERS, suggestion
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
        try:
            return parse(self, value)
        except ValueError as error:
            raise ConfigError(f"{self.key} = {value!r:.80}: {error}") from None


def parse(option: Option, value: object) -> Any:
    """The option's typed value for what a file, a variable or a caller gave."""
    word = _as_word(value, option.words)
    if word is not None:
        return word
    try:
        typed = READERS[option.kind](value)
    except ValueError as error:
        raise ValueError(_expectation(str(error), option, value)) from None
    if option.minimum is not None and typed < READERS[option.kind](option.minimum):
        raise ValueError(f"must be at least {option.minimum}")
    if option.maximum is not None and typed > READERS[option.kind](option.maximum):
        raise ValueError(f"must be at most {option.maximum}")
    return typed


def _as_word(value: object, words: tuple[str, ...]) -> str | None:
    text = "off" if value is False else str(value).strip().lower()
    return next((word for word in words if word.lower() == text), None)


def _expectation(expected: str, option: Option, value: object) -> str:
    choices = " or ".join(filter(None, [expected, *(f'"{word}"' for word in option.words)]))
    spellings = ("true", "false") if option.kind == "bool" else option.words
    return f"expected {choices}{suggestion(str(value), spellings)}"


def check_declaration(option: object) -> None:
    """Raise ValueError unless `option` is an Option that could be set."""
    if not isinstance(option, Option):
        raise ValueError(f"expected an hprof.Option, not {type(option).__name__}")
    if not all(part.isidentifier() and part == part.lower() for part in option.key.split(".")):
        raise ValueError(f'option {option.key!r} is not named like "section.some_name"')
    if option.kind not in READERS:
        hint = suggestion(str(option.kind), READERS)
        raise ValueError(f"option {option.key} has the unknown kind {option.kind!r}{hint}")
    try:
        default_of(option)
    except ValueError as error:
        raise ValueError(f"option {option.key} has a wrong default: {error}") from None


def default_of(option: Option) -> Any:
    """None is a default of any kind, and means that the option is not set."""
    return None if option.default is None else parse(option, option.default)
