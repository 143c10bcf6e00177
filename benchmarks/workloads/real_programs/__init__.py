"""Three programs as people run them, as jobs like those of overhead.py. `prepare` does their imports."""

import importlib
import io
import os
import random
import sqlite3
import subprocess
import sys
from pathlib import Path

_CLIENT = """
import http.client, sys
for number in range(int(sys.argv[2])):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", f"/{'page' if number % 2 else 'api'}/{number % 50}")
    assert connection.getresponse().read()
"""
_PAGE = "<table>{% for row in rows %}<tr><td>{{ row.name | title }}<td>{{ row.price }}{% endfor %}</table>"


def service(scale):
    """Flask on loopback, with SQLite, JSON and a template. Another process sends the requests."""
    import logging

    import flask
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app, database, requests = flask.Flask("shop"), sqlite3.connect(":memory:"), int(700 * scale)
    database.row_factory = sqlite3.Row
    database.execute("CREATE TABLE items (shelf, name, price)")
    database.executemany(
        "INSERT INTO items VALUES (?, ?, ?)", ((n % 50, f"item {n}", n / 3) for n in range(2500))
    )
    page = app.jinja_env.from_string(_PAGE)

    def rows_on(shelf):
        return [dict(row) for row in database.execute("SELECT * FROM items WHERE shelf = ?", [shelf])]

    app.add_url_rule("/api/<int:shelf>", "api", lambda shelf: flask.jsonify(rows_on(shelf)))
    app.add_url_rule("/page/<int:shelf>", "page", lambda shelf: page.render(rows=rows_on(shelf)))
    server = make_server("127.0.0.1", 0, app)
    command = [sys.executable, "-S", "-c", _CLIENT, str(server.port), str(requests)]
    with server, subprocess.Popen(command, env=os.environ | {"HPROF": "0"}) as client:
        for _ in range(requests):
            server.handle_request()
    assert client.returncode == 0


def linter(scale):
    """pyflakes on the package rich."""
    import rich
    from pyflakes import api, reporter

    files = sorted(Path(rich.__file__).parent.glob("[a-z]*.py"))
    for file in (files * 10)[: max(1, int(len(files) * scale))]:
        api.checkPath(str(file), reporter.Reporter(io.StringIO(), io.StringIO()))


def frames(scale):
    """pandas reads a table of sales, cleans it, joins it and sums it up."""
    import pandas

    rng = random.Random(0)
    lines = (
        f"{n}, Shop {rng.randrange(300)},{rng.random() * 99:.2f},2026-03-{n % 28 + 1:02}\n"
        for n in range(9000)
    )
    text = "order,shop,amount,day\n" + "".join(lines)
    for _ in range(max(1, int(20 * scale))):
        sales = pandas.read_csv(io.StringIO(text), parse_dates=["day"])
        sales["shop"] = sales["shop"].str.strip().str.lower()
        means = sales.groupby("shop")["amount"].agg(["mean", "max"]).reset_index()
        joined = sales.merge(means, on="shop").query("amount > mean")
        joined["band"] = joined["amount"].map(lambda amount: f"{amount // 10:.0f}x")
        joined.pivot_table("amount", "shop", "band", "sum").to_csv(io.StringIO())


JOBS = {job.__name__: job for job in (service, linter, frames)}
_IMPORTS = {
    "arrays": ["numpy"],
    "service": ["flask", "werkzeug.serving"],
    "linter": ["rich", "pyflakes.api"],
    "frames": ["pandas"],
}


def prepare(job):
    for name in _IMPORTS.get(job, ()):
        importlib.import_module(name)
