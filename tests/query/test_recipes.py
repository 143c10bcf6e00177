"""The manual's recipes give the right answers for its program, and the columns agree with the API."""

import re
import sys
from pathlib import Path

import pytest

from hprof.analysis.queries.sql.schema import TABLES

RECEIPTS = 2500 * (sys.getsizeof(bytes(4000)) + sys.getsizeof(bytes(4001)))
ORDER = "module shop → ORDERS → […]"


def picked(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def sessions(rows):
    assert picked(rows, "owner", "sessions") == [("module shop → SESSIONS", 9), ("module shop → EXPIRED", 3)]
    assert rows[1]["bytes"] > 3 * sys.getsizeof(dict.fromkeys(range(1500)))


def thread(rows):
    path = "thread exporter → export() → local rows → […]"
    assert tuple(rows[0].values()) == (path, "bytearray", 2000, 2000 * sys.getsizeof(bytearray(1000)))
    assert all(row["path"].startswith("thread exporter") for row in rows)


def types(rows):
    assert rows[0]["type"] == "bytes" and RECEIPTS <= rows[0]["bytes"] < RECEIPTS * 1.2


def subclasses(rows):
    assert rows == [{"type": "GiftNote", "objects": 5000}]


def longest(rows):
    assert ("module shop → ORDERS", "list", 5000) in picked(rows, "path", "type", "length")
    assert ("module shop → SESSIONS → […]", "Session", 1900) in picked(rows, "path", "type", "length")


def inside(rows):
    assert tuple(rows[0].values()) == (f"{ORDER} → .receipt", "bytes", 5000, RECEIPTS)
    assert (ORDER, "Order", 5000) in picked(rows, "path", "type", "objects")


def attribute(rows):
    assert rows[0] == {"path": f"{ORDER} → .receipt", "bytes": RECEIPTS}
    assert rows[1]["path"] == f"{ORDER} → .note"


def referrers(rows):
    assert picked(rows, "name", "refs", "sessions") == [(".session", 5000, 1), ("[…]", 23, 23)]


def oldest(rows):
    assert [row["oldest"] for row in rows] == sorted((row["oldest"] for row in rows), reverse=True)
    assert all(0 <= row["oldest"] < 600 for row in rows)
    places = [(row["line"].rpartition("/")[2], row["owner"]) for row in rows]
    in_sessions = [i for i, (_, owner) in enumerate(places) if owner.startswith("module shop → SESSIONS")]
    assert in_sessions[0] < places.index(("shop.py:24 in Order.__init__", ORDER))


def endpoints(rows):
    assert rows[0]["endpoint"] == "POST /order" and rows[0]["bytes"] == pytest.approx(RECEIPTS, rel=0.2)
    assert {row["endpoint"] for row in rows} == {"POST /order", "POST /login", None}


CHECKS = [sessions, thread, types, subclasses, longest, inside, attribute, referrers, oldest, endpoints]


@pytest.mark.parametrize("check", CHECKS)
def test_a_recipe_gives_the_right_answer(shop, recipes, check):
    check(shop.query(dict(zip(CHECKS, recipes.values(), strict=True))[check]))


def test_the_reference_lists_every_column():
    text = (Path(__file__).parents[2] / "docs/reference/sql.md").read_text()
    for table, columns in TABLES.items():
        rows = re.findall(r"^\| (`.*?) \|", text.split(f"## {table}\n")[1].split("\n## ")[0], re.MULTILINE)
        assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(columns)


def test_objects_and_references_agree_with_the_api(shop):
    rows = shop.query("FROM objects WHERE type IN ('Session', 'module', '(frame)') OR length = 5000")
    assert len(rows) > 50
    for row in rows:
        seen = shop.object(row["id"])
        assert picked([row], "type", "size", "retained_size", "length", "name") == [
            (seen.type, seen.size, seen.retained_size, seen.length, seen.name or None)
        ]
    [orders] = (row for row in rows if row["path"] == "module shop → ORDERS")
    assert shop.object(orders["owner_id"]).name == "__main__"
    refs = shop.query(f"FROM refs WHERE source_id = {orders['id']} ORDER BY position")
    assert [(f"[{row['position']}]", row["target_id"]) for row in refs] == [
        (each.name, each.object.id) for each in shop.object(orders["id"]).referents()
    ]
    [holder] = shop.query(f"SELECT source_id, name, weak FROM refs WHERE target_id = '{orders['id']:#x}'")
    assert holder == {"source_id": orders["owner_id"], "name": "ORDERS", "weak": False}


def test_the_totals_are_the_reports_and_no_id_dangles(shop):
    [totals] = shop.query(
        """SELECT count(*) AS objects, count(DISTINCT id) AS ids, sum(size) AS bytes
           FROM objects WHERE type NOT LIKE '(%'"""
    )
    heap = shop.report()["heap"]
    assert totals["objects"] == totals["ids"] == pytest.approx(heap["objects"], rel=0.02)
    assert totals["bytes"] == pytest.approx(heap["bytes"], rel=0.02)
    ids = "SELECT source_id FROM refs UNION SELECT target_id FROM refs UNION SELECT owner_id FROM objects"
    assert shop.query(f"{ids} EXCEPT SELECT id FROM objects") == [{"source_id": None}]
    assert shop.query("SELECT bases FROM types WHERE name = 'Session'") == [{"bases": ["dict", "object"]}]


def test_samples_and_sites_agree_with_the_api_and_follow_a_filter(shop):
    view = shop.filtered(labels={"endpoint": "POST /login"})
    rows, samples = view.query("FROM samples ORDER BY id"), sorted(view.samples(), key=lambda each: each.id)
    assert 0 < len(rows) == len(samples) < shop.query("SELECT count(*) AS n FROM samples")[0]["n"]
    for row, sample in zip(rows, samples, strict=True):
        assert row | {
            "stack": sample.stack,
            "labels": tuple(row["labels"].items()),
        } == row | sample._asdict() | {"labels": sample.labels}
        assert len(row["stack"]) == len(sample.stack) and row["thread"] == "MainThread"
    for dump in (shop, view):
        live = sum(site.live_bytes for site in dump.sites())
        assert dump.query("SELECT sum(live_bytes) AS live FROM sites") == [{"live": live}]
    [receipt] = shop.query(
        "SELECT o.id, o.stack, o.labels, o.age = s.age AS same"
        " FROM samples s JOIN objects o ON o.id = object_id WHERE o.path LIKE '%.receipt' LIMIT 1"
    )
    lines = [f"{frame.file}:{frame.line}" for frame in shop.object(receipt["id"]).stack()]
    assert [line.partition(" in ")[0] for line in receipt["stack"]] == lines
    assert receipt["labels"] == {"endpoint": "POST /order"} and receipt["same"]
