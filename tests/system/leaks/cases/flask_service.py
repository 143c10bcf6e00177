"""A service with a 100 MB table that is loaded once, and a cache that grows by 30 MB as it serves."""

from flask import Flask

app = Flask(__name__)
GAZETTEER = {n: f"place {n:07d} " * 65 for n in range(100_000)}
RENDERED = {}


@app.get("/map/<int:n>")
def draw_map(n):
    if n not in RENDERED:
        RENDERED[n] = GAZETTEER[n] * 22
    return RENDERED[n]


client = app.test_client()
for n in range(1500):
    assert client.get(f"/map/{n}").status_code == 200
