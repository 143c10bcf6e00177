import collections

HEADERS = collections.deque()


def receive(n):
    return n.to_bytes(4, "big") * 16_000


for n in range(600):
    HEADERS.append(memoryview(receive(n))[:16])
print("done")
