"""Arrays and memoryviews are shown with their form and their base. Namesakes of libraries' types are not."""

import json

import pytest

import hprof
import running

PROGRAM = """
    import array, ctypes, functools, json, mmap, hprof
    import numpy as np

    def namesake(name):
        "A C type with a library's name, whose fields all point to its instance."
        class Spec(ctypes.Structure):
            _fields_ = [("name", ctypes.c_char_p), ("numbers", ctypes.c_int * 3), ("slots", ctypes.c_char_p)]
        ctypes.pythonapi.PyType_FromSpec.restype = ctypes.py_object
        made = ctypes.pythonapi.PyType_FromSpec(ctypes.byref(Spec(name, (256, 0, 0), bytes(16))))()
        words = (256 - object.__basicsize__) // 8
        (ctypes.c_size_t * words).from_address(id(made) + object.__basicsize__)[:] = [id(made)] * words
        return made

    class NDFrame:
        def __init__(self):
            self._mgr = [1.5]

    class Grid(np.ndarray):
        pass

    released = memoryview(b"released")
    released.release()
    THINGS = {
        "ndarray float32[64, 128]": np.zeros((64, 128), "float32"),
        "ndarray int8[]": np.zeros((), "int8"),
        "ndarray bool[0]": np.zeros(0, bool),
        "ndarray object[2]": np.array([1.5, None]),
        "ndarray U12[3]": np.zeros(3, "U12"),
        "ndarray V12[3]": np.zeros(3, [("salary", "i4"), ("b", "f8")]),
        "ndarray datetime64[3]": np.zeros(3, "M8[ns]"),
        "Grid complex128[4], a view of 64 B": np.zeros(4, complex).view(Grid),
        "ndarray float64[4, 4], a view of 1.0 MiB": np.zeros(1 << 17)[:32][::2].reshape(4, 4),
        "ndarray uint8[8], a view of 2.0 KiB": np.frombuffer(memoryview(bytes(2048))[:8], "uint8"),
        "ndarray uint8[4096]": np.frombuffer(mmap.mmap(-1, 4096), "uint8"),
        "memoryview[10], a view of 3.0 KiB": memoryview(bytearray(3072))[:10],
        "memoryview[2], a view of 4.0 KiB": memoryview(array.array("d", [0] * 512))[:2],
        "memoryview[5], a view of 8.0 KiB": memoryview(np.zeros(1024)[:5]),
        "memoryview": released,
        "TensorBase": namesake(b"torch._C.TensorBase"),
        "Table": namesake(b"pyarrow.lib.Table"),
        "ChunkedArray": namesake(b"pyarrow.lib.ChunkedArray"),
        "NDFrame": NDFrame(),
    }
    del released
    PREVIEWS = [np.ones(1 << 17)[:32] for _ in range(20)]
    WHOLE = np.ones(1 << 20, "float32")
    ROWS = [WHOLE[: 1 + n] for n in range(3000)]
    MIXED = [np.ones(1 << 17, "int64" if n % 2 else "float64") for n in range(10)]

    @functools.lru_cache(2000)
    def render(number):
        return f"{number:8000}"

    for number in range(2000):
        render(number)
    hprof.snapshot("heap.hpdump")
    print(json.dumps({text: id(thing) for text, thing in THINGS.items()}))
"""


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    ids = json.loads(running.python(folder, PROGRAM).stdout)
    dump = hprof.load(folder / "heap.hpdump")
    return dump, ids, dump.report()


def test_one_object_has_its_form_and_its_base_or_nothing(taken):
    dump, ids, _ = taken
    assert [dump.object(each).path()[-1] for each in ids.values()] == [f"[…] ({text})" for text in ids]
    assert not any("salary" in text for text in dump.object_graph().texts)


def test_many_objects_have_what_is_true_of_them_all(taken):
    [module] = (row for row in taken[2]["owners"]["children"] if row["name"] == "module program")
    rows = {row["name"]: row["children"][0] for row in module["children"] if row["children"]}
    assert rows["PREVIEWS (list)"]["name"] == "[…] (20 ndarray float64[32], views of 20 MiB in all)"
    assert rows["PREVIEWS (list)"]["type"] == "ndarray"
    assert rows["ROWS (list)"]["name"] == "[…] (3,000 ndarray float32, views of 4.0 MiB)"
    assert rows["MIXED (list)"]["name"] == "[…] (10 ndarray[131072])"


def test_suspects_have_readable_paths(taken):
    paths = [suspect["path"][1:] for suspect in taken[2]["suspects"]]
    views = "[…] (20 ndarray float64[32], views of 20 MiB in all)"
    assert ["PREVIEWS (list)", views, ".base (20 ndarray float64[131072])"] in paths
    assert ["render (_lru_cache_wrapper)", "cached keys and results (2,000 str)"] in paths
