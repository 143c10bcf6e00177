import io
from xml.etree import ElementTree


def count_orders(source):
    events = ElementTree.iterparse(source, ("start", "end"))
    _, root = next(events)
    count = 0
    for event, element in events:
        if event == "end" and element.tag == "order":
            count += 1
    return root, count


ROOT, COUNT = count_orders(
    io.BytesIO(b"<all>" + b'<order id="17"><sku>bolt</sku></order>' * 65_000 + b"</all>")
)
print("done")
