import pytest
from hypothesis import given
from hypothesis import strategies as st

from hprof import Option
from hprof.config.option import parse

KINDS = ["bool", "int", "float", "size", "duration", "fraction", "text", "list", "choice"]


def read(kind, value, **declaration):
    return parse(Option("a.b", kind, None, **declaration), value)


@pytest.mark.parametrize(
    "text",
    ["512k", "512 KB", "0.5MiB", "512Ki", " 512 kib ", "0,5 MB", "524,288.0", "524_288", 524288, "512\xa0K"],
)
def test_sizes_as_people_type_them(text):
    assert read("size", text) == 512 * 1024


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("size", "512Mi", 512 << 20),
        ("size", "1,048,576 bytes", 1 << 20),
        ("size", "1e3", 1000),
        ("duration", "50ms", 0.05),
        ("duration", "1.5 seconds", 1.5),
        ("duration", "1h 30m", 5400),
        ("duration", 2, 2),
        ("duration", "250µs", 0.00025),
        ("fraction", "90 %", 0.9),
        ("fraction", 0.9, 0.9),
        ("fraction", 90, 0.9),
        ("fraction", "0,9", 0.9),
        ("fraction", "1%", 0.01),
        ("bool", "Yes", True),
        ("bool", "OFF", False),
        ("bool", 0, False),
        ("int", "64", 64),
        ("int", 64.0, 64),
        ("list", "oom, dump", ("oom", "dump")),
        ("list", '["oom"]', ("oom",)),
        ("list", "", ()),
    ],
)
def test_other_forms(kind, text, value):
    assert read(kind, text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("kind", "text", "complaint"),
    [
        ("size", "512 kilos", "a size such as"),
        ("size", "-1", "a size such as"),
        ("size", True, "a size such as"),
        ("size", "inf", "a size such as"),
        ("size", "9999999999TiB", "a size such as"),
        ("size", "1,024 KiB", "1024 or 1.024"),
        ("duration", "1h30", "a duration"),
        ("fraction", "120%", "a share"),
        ("fraction", 1.5, "a share"),
        ("fraction", float("nan"), "a share"),
        ("bool", "ture", "did you mean true?"),
        ("int", 1.5, "a whole number"),
        ("int", True, "a whole number"),
        ("text", ["a"], "text"),
    ],
)
def test_wrong_values_say_what_is_expected(kind, text, complaint):
    with pytest.raises(ValueError) as raised:
        read(kind, text)
    assert complaint in str(raised.value)


def test_words_and_bounds():
    assert read("size", "Auto", words=("auto",)) == "auto"
    assert read("duration", False, words=("off",)) == "off"
    with pytest.raises(ValueError, match=r'"continue" or "raise"; did you mean raise\?'):
        read("choice", "rase", words=("continue", "raise"))
    with pytest.raises(ValueError, match="at least 1KiB"):
        read("size", 1000, minimum="1KiB")
    with pytest.raises(ValueError, match="at most 255"):
        read("int", 256, maximum=255)


@given(st.sampled_from(KINDS), st.text("0123456789.,e-%kmis h²") | st.text() | st.floats() | st.integers())
def test_a_value_is_refused_or_reads_the_same_again(kind, value):
    try:
        typed = read(kind, value)
    except ValueError as error:
        assert str(error).startswith("expected ")
    else:
        assert read(kind, typed) == typed
