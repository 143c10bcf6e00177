def with_plugin(previous, n):
    table = [float(i) for i in range(n, n + 300)]

    def handler(x):
        return table[x] if x >= 0 else previous(x)

    return handler


class App:
    handler = None

    def reload(self, n):
        self.handler = with_plugin(self.handler, n)


APP = App()
for n in range(3500):
    APP.reload(n)
print("done")
