from collections import defaultdict


class Bus:
    def __init__(self):
        self.listeners = defaultdict(list)

    def on(self, topic, listener):
        self.listeners[topic].append(listener)


class Window:
    def __init__(self, bus):
        self.pixels = bytearray(16_000)
        bus.on("resize", self.redraw)
        bus.on("theme", self.redraw)

    def redraw(self):
        self.pixels[0] = 1


def open_dialog(bus):
    Window(bus).redraw()


BUS = Bus()
for _ in range(2500):
    open_dialog(BUS)
print("done")
