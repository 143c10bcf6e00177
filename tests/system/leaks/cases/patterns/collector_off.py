import gc


class Element:
    def __init__(self, parent, text):
        self.parent, self.text, self.children = parent, text, []
        if parent:
            parent.children.append(self)


def parse_page(n):
    page = Element(None, "")
    for i in range(30):
        Element(page, f"paragraph {n}.{i} " * 30)
    return len(page.children)


gc.disable()
paragraphs = sum(parse_page(n) for n in range(1600))
print("done")
