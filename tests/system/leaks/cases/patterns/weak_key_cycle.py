import weakref

LAYOUTS = weakref.WeakKeyDictionary()


class Document:
    def __init__(self, n):
        self.text = f"chapter {n} " * 1000


class Layout:
    def __init__(self, document):
        self.document = document


def typeset(n):
    document = Document(n)
    LAYOUTS[document] = Layout(document)


for n in range(3000):
    typeset(n)
print("done")
