import queue
import threading


def upload(outbox):
    while outbox.get():
        threading.Event().wait()


def take_reading(n):
    return (n, [n / (i + 1) for i in range(100)])


def main():
    outbox = queue.Queue()
    threading.Thread(target=upload, args=(outbox,), daemon=True).start()
    for n in range(11_000):
        outbox.put(take_reading(n))


main()
print("done")
