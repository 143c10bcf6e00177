"""`hprof diff` on real processes: its text, JSON and page tell of the same changes."""

import html
import json
import re

import pytest

import hprof
import running
from hprof.analysis.queries.comparison import leading
from hprof.report.diff_text import render_diff
from hprof.report.html import diff as diff_page

MIB = 1 << 20
PROGRAM = """
    import collections, ctypes, hprof

    def stage(name):
        hprof.snapshot(f"{name}.hpdump")

    def block(size):
        return b"x" * size

    def first_caller():
        KEPT.append(block(MIB // 16))

    def second_caller():
        KEPT.append(block(MIB // 16))

    def turn_over():
        for number in range(3000):
            RECENT.append(b"%08d" % number * 500)
            HANDLES.append(Handle())

    class Handle(ctypes.c_void_p):
        def __init__(self):
            self.value = LIBC.malloc(4000)

        def __del__(self, free=ctypes.CDLL(None).free):
            free(self)

    def load(package):
        names = {"__name__": package}
        source = "class Item: pass\\ndef make(size):\\n    return [Item() for _ in range(9)], b'x' * size"
        exec(compile(source, f"/srv/{package}/api/models.py", "exec"), names)
        return names["make"]

    MIB = 1 << 20
    LIBC = ctypes.CDLL(None)
    LIBC.malloc.restype = ctypes.c_void_p
    KEPT, GAINS = [], []
    RECENT, HANDLES = collections.deque(maxlen=3000), collections.deque(maxlen=3000)
    billing, shipping = load("billing"), load("shipping")
    with hprof.start({"sampling.interval": "64KiB"}):
        A, B, C, D, E, F = ([bytes([n]) * MIB for _ in range(size)] for n, size in enumerate([29] + [3] * 5))
        stage("large")
        A = B = C = D = E = F = None
        GAINS.extend(bytes([1]) * 1000 for _ in range(1200))
        stage("dropped")
        for _ in range(24 * 16):
            first_caller()
        stage("one_caller")
        for _ in range(16):
            second_caller()
        stage("two_callers")
        for number in range(4):
            turn_over()
            stage(f"full{number}")
        MODELS = billing(8 * MIB), shipping(4 * MIB)
        stage("models")
        for _ in range(4000):
            LIBC.malloc(4000)
        stage("native")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    running.python(folder, PROGRAM)
    return folder


@pytest.fixture(scope="module")
def views(folder):
    def compare(*names, **filters):
        old, new = (hprof.load(folder / f"{name}.hpdump").filtered(**filters) for name in names)
        data = new.diff(old)
        return data, render_diff(data), diff_page.render(old, new)

    return compare


def titles(page):
    return [html.unescape(title) for title in re.findall("<h3>(.*?)</h3>", page)]


def flame_totals(page):
    charts = json.loads(re.search('id="chart-data">(.*?)</script>', page)[1])
    return [sum(column) for column in zip(*charts["flame"]["scopes"][0], strict=True)][1:]


def test_what_grew_comes_first_however_much_else_shrank(views):
    data, text, page = views("large", "dropped")
    assert data["owners"][0]["path"][1] == "GAINS (list)"
    assert data["owners"][-1]["growth_bytes"] == pytest.approx(-29 * MIB, rel=0.01)
    told = re.findall(r"^  ([-+].*, from .*)$", text, re.MULTILINE)
    assert told[0].startswith("+1.2 MiB") and told[-1].startswith("-29 MiB")
    assert titles(page)[0] == told[0]
    assert [title for title in titles(page) if ", from " in title] == told


def test_a_line_is_summed_over_its_old_and_new_callers(views):
    data, text, page = views("one_caller", "two_callers")
    line = data["sites"][0]
    assert (line["location"]["function"], line["stack"][1]["function"]) == ("block", "second_caller")
    assert line["old_bytes"] == pytest.approx(24 * MIB, rel=0.2)
    assert line["growth_bytes"] == line["new_bytes"] - line["old_bytes"] == pytest.approx(MIB, rel=0.8)
    assert line["error_bytes"] < MIB / 4  # the blocks that both dumps have add no noise
    before, after = re.search(r"from (.*?) to (.*?)  +\S*program.py:\d+ in block", text).groups()
    assert f'data-value="{line["old_bytes"]}">{before}</td>' in page
    assert f'data-value="{line["new_bytes"]}">{after}</td>' in page


def test_full_queues_do_not_grow(views):
    """Each comparison may be misled once in hundreds. Without a test for noise, nearly every one is."""
    misled = 0
    for number in range(3):
        data, text, page = views(f"full{number}", f"full{number + 1}")
        assert any(line["old_bytes"] != line["new_bytes"] > 8 * MIB for line in data["sites"])
        grown = [row for row in (*data["owners"], *data["sites"]) if row["growth_bytes"] > 0]
        says_so = "No owner or line grew." in text and titles(page)[0] == "No owner or line grew."
        assert says_so == (not grown)
        if 'id="flame"' in page:
            assert bool(flame_totals(page)[0]) == any(line["growth_bytes"] > 0 for line in data["sites"])
        misled += bool(grown)
    assert misled <= 1


def test_files_and_classes_of_one_name_stay_apart(views):
    data, text, page = views("full3", "models")
    assert [(line["location"]["file"], round(line["growth_bytes"] / MIB)) for line in data["sites"][:2]] == [
        ("/srv/billing/api/models.py", 8),
        ("/srv/shipping/api/models.py", 4),
    ]
    assert text.count("models.py:3") == 2
    assert "billing.Item" in page and "shipping.Item" in page


def test_a_filter_is_named(views):
    data, text, page = views("one_caller", "two_callers", function="second_caller")
    assert [line["old_bytes"] for line in data["sites"]] == [0]
    assert all("The filter (function second_caller)" in view for view in (text, page))


def test_a_line_is_the_same_in_a_script_that_has_moved(tmp_path):
    for release, mebibytes in (("old", 20), ("new", 30)):
        (folder := tmp_path / release).mkdir()
        running.python(
            folder, f"KEPT = b'x' * ({mebibytes} << 20)", env={"HPROF": 1, "HPROF_DUMP_AT_EXIT": 1}
        )
    diff = json.loads(running.hprof(tmp_path, "diff", "old/hprof-dumps", "new/hprof-dumps", "--json").stdout)
    (line,) = (line for line in diff["sites"] if abs(line["growth_bytes"]) > 5 * MIB)
    assert (line["old_bytes"] // MIB, line["new_bytes"] // MIB) == (20, 30)
    assert line["location"]["file"].endswith("new/program.py")


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ([2, 1, 0, -5, -6, -7, -8], [2, 1, -7, -8]),
        ([9, 8, 7, 6, 5, -1, -2], [9, 8, 7, -2]),
        ([-1, -2, -3, -4, -5], [-2, -3, -4, -5]),
        ([1, 0, -1], [1, -1]),
    ],
)
def test_a_cut_keeps_both_ends(rows, kept):
    assert leading(rows, 4, int) == kept


def gate(folder, old, new, *flags, status):
    return running.hprof(
        folder, "diff", f"{old}.hpdump", f"{new}.hpdump", "--fail-above", *flags, status=status
    )


def test_growth_above_the_limit_fails_and_every_view_says_by_how_much(folder):
    sentence = "The Python objects grew by 12 MiB, which is 2.0 MiB above the limit of 10 MiB."
    done = gate(folder, "full3", "models", "10MiB", "--json", status=1)
    assert (json.loads(done.stdout)["notes"], done.stderr) == ([sentence], f"hprof: {sentence}\n")
    gate(folder, "full3", "models", "10MiB", "--html", "gate.html", status=1)
    assert sentence in (folder / "gate.html").read_text()
    done = gate(folder, "full3", "models", "13MiB", status=0)
    assert "grew by 12 MiB, which is within the limit of 13 MiB." in done.stdout


def test_native_growth_counts_and_turnover_does_not(folder):
    assert "native memory included" in gate(folder, "models", "native", "5MiB", status=1).stderr
    gate(folder, "full2", "full3", "3MiB", status=0)


def test_a_gate_without_evidence_or_a_size_is_an_error(folder):
    (folder / "cut.hpdump").write_bytes((folder / "models.hpdump").read_bytes()[:-2000])
    assert "cut short" in gate(folder, "full3", "cut", "1GiB", status=2).stderr
    assert "'lots'" in gate(folder, "full3", "models", "lots", status=2).stderr
