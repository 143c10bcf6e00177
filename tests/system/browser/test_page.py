"""The report and the diff, as a person uses them."""

import re

import pytest
from playwright.sync_api import expect

from hprof.dumpfile.names import dump_name
from running import hprof, script
from showcase import showcase

HOSTILE = "</script><img src=x onerror=alert(1)><!--\"'&amp;"


def write_run(folder, name="Profile"):
    """A run of two workers, as a page."""
    (folder / "dumps").mkdir()
    for pid, entries, reason in ((412, 40, "near_limit"), (413, 5, "exit")):
        heap = showcase(entries, name, pid=pid, reason=reason, program=name)
        heap.write(folder / "dumps" / dump_name("20231114-221320-ab12", pid, reason))
    hprof(folder, "report", "dumps", "--html", "report.html")
    return folder / "report.html"


def write_diff(folder, name="Profile"):
    showcase(10, name, program=name).write(folder / "old.hpdump")
    showcase(40, name, program=name).write(folder / "new.hpdump")
    hprof(folder, "diff", "old.hpdump", "new.hpdump", "--html", "diff.html")
    return folder / "diff.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"))


def box(page, name):
    return page.locator(f"#flame g[name^='{name}'] rect")


def expect_share(page, name, share):
    """Wait until a box has this share of the flame graph's width."""
    page.wait_for_selector("#flame svg")
    width = float(page.locator("#flame svg").get_attribute("width")) * share
    expect(box(page, name)).to_have_attribute("width", re.compile(rf"^({round(width)}|{int(width)})(\.|$)"))


def test_the_first_screen_tells_the_story(visit, report):
    page = visit(report)
    for text in (
        "was running out of memory at 64 MiB",
        "module app → CACHE (dict)",
        "Profile.py:41 in load_Profile",
    ):
        expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)
    expect(page.locator("#timeline canvas")).to_be_in_viewport(ratio=1)
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"Limit\s*100 MiB"))


def test_zoom_and_back(visit, report):
    page = visit(report)
    expect_share(page, "parse_settings", 0.2)
    box(page, "parse_settings").click()
    expect_share(page, "parse_settings", 1)
    expect(box(page, "load_Profile")).to_have_count(0)
    page.get_by_role("button", name="Reset zoom").click()
    expect_share(page, "load_Profile", 0.8)


def test_search_marks_and_adds_up_what_it_finds(visit, report):
    page = visit(report)
    page.get_by_role("searchbox", name="Search").fill("DECODER.py")
    expect(page.locator("#flame-found")).to_have_text("40 MiB (80%)")
    expect(page.locator("#flame rect[fill='var(--match)']")).to_have_count(1)
    page.get_by_role("searchbox", name="Search").fill("/srv/")  # a caller and its callee count once
    expect(page.locator("#flame-found")).to_have_text("50 MiB (100%)")
    page.get_by_role("searchbox", name="Search").fill("([")
    expect(page.locator("#flame-found")).to_have_text("nothing found")


def test_measures_workers_and_own_code(visit, report):
    page = visit(report)
    expect(box(page, "load_Profile")).to_have_attribute("fill", "var(--user)")
    expect(box(page, "decode")).to_have_attribute("fill", "var(--library)")
    page.get_by_label("Only my code").check()
    expect(box(page, "decode")).to_have_count(0)
    page.get_by_label("Peak").check()
    expect_share(page, "parse_settings", 3 / 7)
    page.get_by_label("Total").check()
    expect_share(page, "churn", 0.95)
    page.get_by_label("Live", exact=True).check()
    page.get_by_label("Process", exact=True).select_option(label="all 2 processes")
    expect_share(page, "load_Profile", 45 / 65)
    page.get_by_label("Allocating line first").check()
    expect(box(page, "<module>")).to_have_count(2)
    expect(page.locator("#processes tbody tr")).to_have_text([re.compile("pid 412"), re.compile("pid 413")])


def test_all_by_keyboard(visit, report):
    page = visit(report)
    press = page.keyboard.press
    press("/")
    page.keyboard.type("settings")
    press("Enter")
    expect_share(page, "parse_settings", 1)
    for key in ("Escape", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowLeft", "Enter"):
        press(key)
    expect(page.locator("#flame-detail")).to_contain_text("40 MiB (80%)  load_Profile")
    expect_share(page, "load_Profile", 1)

    cache = page.locator("#owners > .tree summary", has_text="CACHE")
    for _ in range(60):
        press("Tab")
        if cache.evaluate("element => element === document.activeElement"):
            break
    entries = page.locator("#owners > .tree").get_by_text("40 Profile")
    expect(entries).to_be_visible()
    press("Enter")
    expect(entries).to_be_hidden()

    page.locator("#timeline").focus()
    press("ArrowLeft")
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"At\s*58 s"))


def test_types_filter_and_sort_and_the_dominator_tree_opens(visit, report):
    page = visit(report)
    names = page.locator("#types tbody tr:visible .type > summary")
    page.locator("#types").get_by_role("button", name="Own size").click()
    expect(names).to_have_text(["Profile", "bytes", "dict", "module"])
    page.get_by_label("Filter the types").fill("dic")
    expect(names).to_have_text(["dict"])
    page.get_by_text("Dominator tree").click()
    expect(page.locator("#dominators .row:visible").nth(1)).to_have_text(
        re.compile(r"40 MiB\s*CACHE \(dict\)")
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable_in_either_theme(visit, report, scheme):
    page = visit(report, color_scheme=scheme)

    def luminance(name):
        colour = page.evaluate("name => getComputedStyle(document.body).getPropertyValue(name)", f"--{name}")
        channels = [((value / 255 + 0.055) / 1.055) ** 2.4 for value in bytes.fromhex(colour.strip("# "))]
        return 0.05 + sum(
            weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    pairs = [("text", back) for back in ("page", "code", "warn", "user", "library", "native", "match")]
    for pair in pairs + [(front, "card") for front in ("muted", "danger", "good", "link")]:
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5, pair
    assert (luminance("page") > 0.5) == (scheme == "light")
    page.get_by_role("button", name="Light / dark").click()
    assert (luminance("page") > 0.5) == (scheme == "dark")


@pytest.mark.parametrize("write", [write_run, write_diff])
def test_names_from_the_program_stay_text(visit, tmp_path, write):
    page = visit(write(tmp_path, HOSTILE))
    expect(page.locator("#types td:first-child").get_by_text(HOSTILE, exact=True)).to_be_visible()
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    expect(page.locator("#flame")).to_contain_text(f"load_{HOSTILE}")
    box(page, "load_").hover()
    expect(page.locator("#flame-detail")).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)
    assert page.title().startswith(HOSTILE)


def test_the_diff_shows_what_grew(visit, tmp_path):
    page = visit(write_diff(tmp_path))
    expect(page.locator("article").first).to_contain_text("+30 MiB, from 10 MiB to 40 MiB")
    expect(page.locator("article").first).to_contain_text("module app → CACHE (dict)")
    expect_share(page, "load_Profile", 1)
    page.get_by_label("Before").check()
    expect_share(page, "load_Profile", 0.5)


def test_a_real_program_that_runs_out_of_memory(visit, tmp_path):
    source = f"""
        import os, signal, time
        Leak = type({HOSTILE!r}, (), {{}})
        HOARD = []
        while len(HOARD) < 1000:
            HOARD.append(Leak())
            HOARD[-1].block = b"x" * 100_000
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    hprof(tmp_path, "run", "--set", "oom.limit=100MiB", script(tmp_path, source), status=None)
    hprof(tmp_path, "report", "--html", "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator("h1")).to_contain_text("was killed")
    for text in ("HOARD (list)", HOSTILE, 'HOARD[-1].block = b"x" * 100_000'):
        expect(page.locator("article.first")).to_contain_text(text)
    expect(page.locator("#timeline[data-fatal] canvas")).to_be_visible()
    expect(page.locator(".marks li").first).to_contain_text("the owners are from here")
    expect(page.locator(".marks li").last).to_contain_text("SIGKILL")
    expect(page.locator("#resident")).to_contain_text("malloc")
