"""The page on a narrow screen, after Back, and when a zoomed chart is drawn anew."""

import re

import pytest
from playwright.sync_api import expect

from running import hprof, script

PHONE = {"width": 390, "height": 800}
PROGRAM = """
    import multiprocessing, threading, time, hprof

    def allocate_for_a_customer_with_a_long_name(depth):
        if depth:
            return allocate_for_a_customer_with_a_long_name(depth - 1)
        return [b"x" * (1_000_000 + number) for number in range(30)]

    def churn():
        for number in range(200):
            b"x" * (1_000_000 + number)

    def work():
        global KEPT
        KEPT = [b"w" * (1_000_000 + number) for number in range(8)]
        hprof.snapshot()

    NESTED = allocate_for_a_customer_with_a_long_name(40)
    for number in range(30):
        outer = type(f"LevelOfNesting{number}", (), {})()
        outer.inner, NESTED = NESTED, outer
    churn()
    threading.Thread(target=time.sleep, args=(99,), name="a-thread-that-waits", daemon=True).start()
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    BALLAST = b"b" * 30_000_000
    hprof.snapshot("middle.hpdump")
    LATER = b"l" * 9_000_000
"""
DEEP = "allocate_for_a_customer"
# The visible texts that wrap, each with the mean number of characters on its lines but the last.
WRAPPED = """() => {
    const found = [];
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        const range = document.createRange();
        range.selectNode(text);
        const lines = range.getClientRects().length;
        if (lines < 3 || text.parentElement.closest("svg")) continue;
        found.push([text.length / (lines - 1), text.data]);
    }
    return found;
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    hprof(folder, "run", script(folder, PROGRAM))
    hprof(folder, "report", "--html", "report.html")
    hprof(folder, "diff", "middle.hpdump", "hprof-dumps", "--html", "diff.html")
    return folder


def box(page, name):
    return page.locator("#flame g.frame", has_text=name).locator("rect")


@pytest.mark.parametrize(
    ("name", "sections"), [("report", "processes threads owners dominators"), ("diff", "lines owners types")]
)
def test_on_a_phone_every_row_is_wide_enough_to_read(visit, folder, name, sections):
    page = visit(folder / f"{name}.html", viewport=PHONE)
    page.evaluate("document.querySelectorAll('main details').forEach(details => details.open = true)")
    for section in sections.split():
        expect(page.locator(f"#{section}")).to_be_visible()
    assert [each for each in page.evaluate(WRAPPED) if each[0] < 15] == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    hidden = "[...document.querySelectorAll('.scroll')].map(box => box.scrollWidth - box.clientWidth)"
    assert set(page.evaluate(hidden)) == {0}


def test_after_back_the_controls_say_what_the_graph_shows(visit, folder):
    page = visit(folder / "report.html")
    page.get_by_label("Total").check()
    page.get_by_label("Allocating line first").check()
    page.get_by_label("Process", exact=True).select_option(index=1)
    page.get_by_role("searchbox", name="Search").fill("churn")
    page.get_by_label("Filter the types").fill("LevelOfNesting29")
    page.get_by_label("Find an owner").fill("BALLAST")
    page.goto("about:blank")
    page.go_back()
    page.evaluate("new Promise(done => setTimeout(() => requestAnimationFrame(done)))")

    def shown():
        rows = page.locator("#types tbody tr:visible").count(), rows_in_owners(page)
        return page.locator("#flame-detail").inner_text(), page.locator("#flame-found").inner_text(), rows

    before = shown()
    assert page.locator("input[name=measure]:checked").get_attribute("title") in before[0]
    for control in page.locator("main select, main input[type=search]").all():
        control.dispatch_event("input")
        control.dispatch_event("change")
    assert shown() == before


def test_a_zoom_outlives_a_change_of_measure_theme_or_width(visit, folder):
    page = visit(folder / "report.html")
    box(page, DEEP).first.click()
    changes = (
        page.get_by_label("Total").check,
        page.get_by_role("button", name="Light / dark").click,
        page.get_by_label("Only my code").check,
        lambda: page.set_viewport_size({"width": 1000, "height": 800}),
    )
    for change in changes:
        change()
        expect(page.locator("#flame-detail")).to_contain_text(DEEP)
        expect(page.get_by_role("button", name="Reset zoom")).to_be_enabled()
        expect(box(page, "churn")).to_have_count(0)


def test_a_measure_without_the_zoomed_box_does_not_forget_it(visit, folder):
    page = visit(folder / "report.html")
    page.get_by_label("Total").check()
    box(page, "churn").click()
    page.get_by_label("Live", exact=True).check()
    expect(box(page, "churn")).to_have_count(0)
    page.get_by_label("Total").check()
    expect(page.locator("#flame-detail")).to_contain_text("churn")
    expect(box(page, DEEP)).to_have_count(0)


def test_reset_zoom_goes_back_to_the_top(visit, folder):
    page = visit(folder / "report.html")
    page.locator("#flame").evaluate("flame => flame.scrollTop = 9999")
    box(page, DEEP).last.click()
    assert page.locator("#flame").evaluate("flame => flame.scrollTop") > 0
    page.get_by_role("button", name="Reset zoom").click()
    assert page.locator("#flame").evaluate("flame => flame.scrollTop") == 0


def test_the_chart_of_memory_keeps_its_zoom_in_another_theme(visit, folder):
    page = visit(folder / "report.html")
    plot, legend = page.locator("#timeline .u-over"), page.locator("#timeline .u-legend")

    def time_at_the_right():
        plot.hover(position={"x": plot.bounding_box()["width"] - 2, "y": 50})
        page.evaluate("new Promise(requestAnimationFrame)")
        return re.search(r"At\s*(\S+)", legend.inner_text())[1]

    whole = time_at_the_right()
    plot.drag_to(plot, source_position={"x": 5, "y": 50}, target_position={"x": 150, "y": 50})
    zoomed = time_at_the_right()
    page.get_by_role("button", name="Light / dark").click()
    assert time_at_the_right() == zoomed != whole


def rows_in_owners(page):
    return page.locator("#owners > .tree .row:visible").all_inner_texts()


def test_a_type_opens_to_its_holders_and_lines_and_leads_to_the_owners_and_back(visit, folder):
    page = visit(folder / "report.html", viewport=PHONE)
    page.get_by_label("Filter the types").fill("ballast")  # only names are searched, not what they open to
    expect(page.locator("#types tbody tr:visible")).to_have_count(0)
    page.get_by_label("Filter the types").fill("bytes")
    row = page.locator("#types tbody tr:visible").first
    expect(row.get_by_text("BALLAST (bytes)")).to_be_hidden()
    row.locator("summary").first.press("Enter")
    for text in ("BALLAST (bytes)", "30 objects with 29 MiB", 'BALLAST = b"b" * 30_000_000', DEEP):
        expect(row.get_by_text(text).first).to_be_visible()
    link = row.get_by_role("link", name="Find in Owners")
    link.press("Enter")
    expect(page.get_by_label("Find an owner")).to_be_in_viewport()
    expect(page.locator("#owners > .tree .found", has_text="BALLAST")).to_be_visible()
    page.evaluate("history.back()")
    expect(link).to_be_in_viewport()


def test_search_in_the_owners_opens_the_way_to_a_row_and_is_undone(visit, folder):
    page = visit(folder / "report.html")
    field, before = page.get_by_label("Find an owner"), rows_in_owners(page)
    field.fill("levelofnesting28")
    expect(page.locator("#owners-found")).to_have_text("1 row matches.")
    rows = rows_in_owners(page)
    assert len(rows) == 3 and "NESTED" in rows[1] and "LevelOfNesting28" in rows[2]
    field.press("Enter")
    page.keyboard.press("Enter")
    assert "LevelOfNesting27" in rows_in_owners(page)[3]
    field.fill("<nothing/>")
    expect(page.locator("#owners-found")).to_contain_text("No row matches")
    assert rows_in_owners(page) == []
    field.press("Escape")
    assert rows_in_owners(page) == before
