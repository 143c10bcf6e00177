import contextvars


class Unit:
    def __init__(self):
        self.current = contextvars.ContextVar("current")


def transact(n):
    unit = Unit()
    unit.current.set([f"row {n}.{i}" for i in range(100)])


for n in range(5000):
    transact(n)
print("done")
