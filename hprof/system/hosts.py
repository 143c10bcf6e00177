"""Well-known packages that run other people's code, by their import names. None is an application."""

# These load an application that is named on their command line, in their config or in the environment.
SERVERS = frozenset(
    {
        *("aiohttp", "cheroot", "cherrypy", "daphne", "granian", "gunicorn", "hypercorn", "mod_wsgi"),
        *("tornado", "twisted", "uvicorn", "uwsgi", "waitress"),
        *("bottle", "django", "fastapi", "fastapi_cli", "flask", "litestar", "pyramid", "quart", "sanic"),
        *("arq", "celery", "dramatiq", "faust", "faststream", "huey", "procrastinate", "rq", "taskiq"),
    }
)
_TOOLS = {
    *("_pytest", "coverage", "debugpy", "hprof", "locust", "memray", "nose2", "pyinstrument", "pytest"),
    *("IPython", "ipykernel", "ipykernel_launcher", "jupyter_core", "marimo", "papermill", "streamlit"),
    *("airflow", "alembic", "dagster", "dask", "distributed", "luigi", "prefect", "pyspark", "ray", "scrapy"),
    *("accelerate", "mpi4py", "torch", "invoke", "mypy", "nox", "pip", "pylint", "sphinx", "tox"),
}
# These stand between a server and its application.
_GO_BETWEENS = {
    *("anyio", "asgiref", "billiard", "eventlet", "gevent", "kombu", "trio", "uvloop", "vine"),
    *("click", "falcon", "fire", "pluggy", "rest_framework", "starlette", "typer", "werkzeug"),
    *("corsheaders", "ddtrace", "elasticapm", "newrelic", "opentelemetry", "sentry_sdk", "whitenoise"),
    *("uvicorn_worker", "flask_cors", "hprof_frameworks"),
}
HOSTS = SERVERS | _TOOLS | _GO_BETWEENS


def top_name(module: str) -> str:
    return module.partition(".")[0]
