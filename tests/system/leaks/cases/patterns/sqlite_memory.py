import sqlite3

db = sqlite3.connect(":memory:")
db.execute("create table seen (body text)")


def remember(n):
    db.execute("insert into seen values (?)", (f"message {n:06d} " * 60,))


for n in range(72_000):
    remember(n)
print("done")
