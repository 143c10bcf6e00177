import threading

state = threading.local()
served = threading.Event()


def trace(n):
    if not hasattr(state, "spans"):
        state.spans = []
    state.spans.append({"request": n, "sql": f"select {n} from t; " * 60})


def serve():
    for n in range(25_000):
        trace(n)
    served.set()
    threading.Event().wait()


threading.Thread(target=serve, daemon=True).start()
served.wait()
print("done")
