"""VisualVM's heap library reads the Java format."""

from collections import Counter, defaultdict


def load(viewer, path, class_name):
    lines = defaultdict(list)
    for line in viewer("Instances.java", path, class_name).splitlines():
        kind, *fields = line.split("\t")
        lines[kind].append(fields)
    return lines


def test_instances_and_sizes_by_class(dump, export, viewer):
    graph = dump.object_graph()
    expected, found = Counter(), Counter()
    for index, size in zip(graph.type[1:].tolist(), graph.size[1:].tolist(), strict=True):
        expected.update({(graph.types[index], "count"): 1, (graph.types[index], "bytes"): size})
    for name, count, size in load(viewer, export(dump, "a.hprof"), "dict")["class"]:
        if not name.startswith("java.lang."):
            found.update({(name, "count"): int(count), (name, "bytes"): int(size)})
    assert found == expected


def test_fields_retainers_and_the_path_from_a_root(real, export, viewer):
    lines = load(viewer, export(real, "a.hprof"), "__main__.Late")
    assert ["__main__.Late", "250"] in [fields[:2] for fields in lines["class"]]
    assert ["history"] in lines["field"] and ["token"] in lines["field"]
    assert [step for (step,) in lines["step"]][:3] == ["__main__.Late", "java.lang.Object[]", "list"]
    ((own, retained),) = lines["retained"]
    assert int(retained) > 4 * int(own)
