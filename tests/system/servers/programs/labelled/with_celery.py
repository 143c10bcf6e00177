import celery
from celery.app.trace import trace_task
from probe import fail, note

app = celery.Celery(set_as_current=False)
TASKS = {"/resize": app.task(note, name="shop.resize", lazy=False), "/fail": app.task(fail, lazy=False)}

AMENDED = [celery.Task]
EXPECTED = {"WORKER /resize": "task=shop.resize", "GET /resize": "task=shop.resize"}


def call(request):
    how, name = request.split()
    if how == "WORKER":
        return trace_task(TASKS[name], "an-id", (), {}, app=app).retval
    return TASKS[name].apply(throw=True).get()
