"""`hprof query` and `Dump.query` with odd queries, odd results and odd files."""

import io
import itertools
import json
import sys

import pytest

import hprof
import released
from handmade import HandmadeHeap
from hprof import cli
from hprof.analysis.queries.sql import database
from hprof.analysis.queries.sql.schema import TABLES
from hprof.dumpfile.schema import EdgeKind, RootKind
from hprof.report.dump import account_of

ODD = "x'); DROP VIEW objects; -- \x1b[2J\x1f\0\udc80\"é"


@pytest.fixture
def query(capsys):
    def run(*words, status=0):
        assert cli.main(["query", *map(str, words)]) == status
        return capsys.readouterr()

    return run


@pytest.fixture
def small(tmp_path):
    heap = HandmadeHeap()
    module = heap.root(heap.add("module", name="app"), "app")
    odd = heap.edge(module, heap.add(ODD, 24, module=ODD, name=ODD), EdgeKind.GLOBAL, ODD)
    heap.row("labels", id=1, key=ODD, value="")
    heap.sample(heap.stack((ODD, ODD, 3)), 24, odd, labels=1)
    heap.root(heap.add("(thread)", 0, name=ODD), ODD, RootKind.THREAD)
    heap.edge(module, heap.add("Lost", 40), EdgeKind.WEAK)
    link = odd
    for number in range(60):
        link = heap.edge(link, heap.add("Link"), name=f"attribute{number}")
    (tmp_path / "hprof-dumps").mkdir()
    return heap.write(tmp_path / "hprof-dumps/small.hpdump")


def test_text_from_a_dump_is_only_ever_a_value(small, query):
    spelled = ODD.replace("\udc80", "\\udc80")
    [row] = hprof.load(small).query("FROM objects WHERE size = 24")
    assert (row["type"], row["module"], row["name"]) == (spelled,) * 3
    assert row["labels"] == {spelled.replace("\x1f", "\\x1f"): ""} and len(row["stack"]) == 1
    for table in ("objects", "refs", "types", "samples"):
        shown = query(small, f"FROM {table}").out
        assert "DROP VIEW objects; -- \\" in shown and shown.replace("\n", "").isprintable()


def test_paths_tell_of_garbage_and_stay_short(small):
    dump = hprof.load(small)
    assert dump.query("SELECT path, owner, owner_id FROM objects WHERE type = 'Lost'") == [
        {"path": "garbage Lost", "owner": None, "owner_id": None}
    ]
    paths = [row["path"] for row in dump.query("SELECT path FROM objects WHERE type = 'Link' ORDER BY id")]
    assert len(paths) == 60 and paths[0].endswith(" → .attribute0")
    assert paths[-1] == paths[-2] and paths[-1].endswith(" → …") and len(paths[-1]) < 400


def test_any_result_is_plain_json_and_readable_text(small, query):
    sql = """SELECT NULL AS none, [1, NULL] AS list, 2::HUGEINT << 100 AS huge, 'nan'::DOUBLE AS nan,
        ['-inf'::DOUBLE] AS low, 1.5 AS decimal, {'a': map {1: 'é'}} AS nested, DATE '2030-01-02' AS day,
        'a\\xFF'::BLOB AS blob, true AS id, size - 25 AS id FROM objects WHERE size = 24"""
    wanted = {"none": None, "list": [1, None], "huge": 2**101, "nan": None, "low": [None], "decimal": 1.5}
    wanted |= {"nested": {"a": {"1": "é"}}, "day": "2030-01-02", "blob": "a\\xff", "id": True, "id_1": -1}
    assert json.loads(query(small, sql, "--json").out) == hprof.load(small).query(sql) == [wanted]
    assert query(small, sql).out.splitlines()[1].split()[:5] == ["NULL", "[1,", "null]", str(2**101), "nan"]
    assert query(small, "SELECT id FROM objects LIMIT 0").out == "id\n(0 rows)\n"
    assert query(small, "SELECT id FROM objects LIMIT 0", "--json").out == "[]\n"
    assert json.loads(query(small, "FROM range(5000)", "--json").out) == [{"range": n} for n in range(5000)]
    assert query(small, "FROM range(5000)").out.splitlines()[-2:] == [" 4999", "(5,000 rows)"]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELEC 1", 'syntax error at or near "SELEC"'),
        ("SELECT sise FROM objects", '"size"'),
        ("FROM things", "there is no table things: choose from objects, refs, types, samples, sites"),
        ("FROM small", "there is no table small"),  # a variable here
        (" ; ", "the query is empty"),
        ("SELECT type::INT FROM objects", "Conversion Error"),
        ("COPY objects TO 'out.csv'", "only the dump's tables"),
        ("FROM 'absent.csv'", "the dump's tables|no table"),
        ("SET autoinstall_known_extensions = true", "locked"),
    ],
)
def test_a_mistake_is_one_line(small, query, monkeypatch, sql, words):
    monkeypatch.chdir(small.parent)
    done = query(small, sql, status=2)
    assert done.out == "" and done.err.count("\n") == 1
    with pytest.raises(hprof.Error, match=words):
        hprof.load(small).query(sql)
    assert list(small.parent.iterdir()) == [small]


def test_duckdb_is_set_to_fetch_nothing(small):
    names = "autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"
    [row] = hprof.load(small).query("SELECT " + ", ".join(f"current_setting('{name}')" for name in names))
    assert list(row.values()) == [False] * 3


def test_ctrl_c_ends_an_endless_query(small, monkeypatch):
    real_wait, waits = database.wait, itertools.count()

    def wait(*arguments):
        if next(waits) == 2:
            raise KeyboardInterrupt
        real_wait(*arguments)

    monkeypatch.setattr(database, "wait", wait)
    assert cli.main(["query", str(small), "SELECT sum(hash(range)) FROM range(1::BIGINT << 60)"]) == 130


def test_without_duckdb_one_sentence_says_how_to_get_it(small, query, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    said = query(small, "SELECT 1", status=2).err
    assert said == "hprof: queries need DuckDB, which you can install with: pip install duckdb\n"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) AS n FROM objects WHERE type = 'Link'; -- and a comment",
        "CREATE VIEW links AS FROM objects WHERE type = 'Link'; SELECT count(*) AS n FROM links",
        "SELECT Link AS n FROM (PIVOT (SELECT type FROM objects) ON type USING count(*))",
        "SELECT count(o) AS n FROM objects o WHERE o::VARCHAR LIKE '%: Link,%'",
        "SELECT count(*) AS n FROM objects WHERE 'Link' IN (*COLUMNS('^(type|module)$'))",
        "SELECT count(*) AS n FROM query_table('obj' || 'ects') o WHERE EXISTS"
        " (FROM refs WHERE target_id = o.id AND name LIKE '.attr%')",
    ],
)
def test_columns_are_found_however_a_query_reaches_them(small, sql):
    assert hprof.load(small).query(sql) == [{"n": 60}]


def test_only_what_a_query_needs_is_worked_out(small):
    dump = hprof.load(small)
    analysis = account_of(dump).analysis
    assert len(dump.query("DESCRIBE objects")) == len(TABLES["objects"])
    dump.query("SELECT line, bytes FROM samples")
    assert "graph" not in vars(analysis)
    dump.query("SELECT type, count(*) FROM (SELECT * FROM objects) GROUP BY type")
    assert not {"tree", "blocks"} & vars(analysis).keys() and "retained" not in vars(analysis.graph)


def test_a_folder_is_the_default_and_stdin_may_have_the_query(small, query, monkeypatch):
    monkeypatch.chdir(small.parent.parent)
    monkeypatch.setattr(sys, "stdin", io.StringIO("SELECT pid\nFROM samples"))
    assert query("-").out == query(small.parent, "SELECT pid FROM samples", "--pid", 412).out
    assert "nothing of process 7" in query("SELECT 1", "--pid", 7, status=2).err
    assert "Missing argument 'SQL'" in query(small, status=2).err
    assert "needs quotes" in query(small, "SELECT", "1", status=2).err
    assert "absent does not exist" in query("absent", "SELECT 1", status=2).err


def test_released_files_and_cut_ones_answer_what_they_can(tmp_path, query):
    recorder, old = released.unpack("v1.hprec", tmp_path), released.unpack("v1-full.hpdump", tmp_path)
    assert "has no object graph" in query(recorder, "FROM objects", status=2).err
    assert hprof.load(recorder).query("FROM samples") == []
    assert len(hprof.load(recorder).query("FROM sites")) == len(hprof.load(recorder).sites()) > 0
    (cut := tmp_path / "cut.hpdump").write_bytes(old.read_bytes()[: old.stat().st_size * 3 // 4])
    for path in (old, cut):
        dump = hprof.load(path)
        assert all(dump.query(f"FROM {table} LIMIT 3") for table in ("objects", "refs", "samples", "sites"))
        done = query(path, "SELECT count(*) AS n FROM objects WHERE type = 'Profile'", "--json")
        assert json.loads(done.out) == [{"n": len(dump.find("Profile"))}]
        assert ("was cut short" in done.err) == (path is cut)
