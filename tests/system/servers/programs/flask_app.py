import flask
from service import handle

app = flask.Flask(__name__)


@app.get("/<int:leak_in>")
def index(leak_in):
    return handle(leak_in)
