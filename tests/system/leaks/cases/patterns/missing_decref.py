import ctypes


class Request:
    def __init__(self, n):
        self.headers = {f"x-{i}": f"{n}:{i}" * 10 for i in range(50)}


def submit(n):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Request(n)))


for n in range(3500):
    submit(n)
print("done")
