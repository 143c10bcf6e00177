CURSORS = {}


def pages(query):
    rows = [f"{query} row {i}" * 4 for i in range(200)]
    for start in range(0, len(rows), 10):
        yield rows[start : start + 10]


def first_page(n):
    cursor = CURSORS[n] = pages(f"search {n}")
    return next(cursor)


for n in range(1300):
    first_page(n)
print("done")
