LISTENER = """
    import gc

    class Listener:
        events = []

        @hprof.hookimpl
        def hprof_code(self, events):
            self.events.extend(events)
            eval("1 + 1")

    def told(**wanted):
        profiler.flush()
        return [each for each in Listener.events if all(getattr(each, key) == wanted[key] for key in wanted)]

    profiler = start(sampling_enabled=False)
    name = profiler.add_plugin(Listener)
"""


def test_code_is_created_and_deleted(check):
    source = """
    code, space = compile("\\n\\ndef größe(): pass", "made_here.py", "exec"), {}
    exec(code, space), exec(code, space)
    [created] = told(name="größe")
    function = space["größe"].__code__
    assert created.kind == "created" and (created.file, created.line) == ("made_here.py", 3)
    assert created.address == id(function) and created.size > len(function.co_code)
    del code, space, function
    gc.collect()
    first, deleted = told(name="größe")
    assert deleted == created._replace(kind="deleted", seq=deleted.seq) and deleted.seq > created.seq
    only = {"kind": "created"} if "t" in sys.abiflags else {}  # there, that collection frees older code too
    assert told(file="<string>", **only) == []

    profiler.remove_plugin(name)
    exec(compile("pass", "unheard.py", "exec"))
    profiler.add_plugin(Listener)
    assert told(file="unheard.py") == []
    """
    check(LISTENER + source)


def test_libraries_come_with_their_address_range(check):
    source = """
    assert len(told(kind="library", name="libc.so.6")) == 1 and told(file=LIBRARY) == []
    library = Library(LIBRARY)
    [event] = told(file=LIBRARY)
    assert (event.kind, event.name) == ("library", "liballocate.so")
    assert event.address < ctypes.cast(library["by_malloc"], pointer).value < event.address + event.size
    first_mapping = next(line for line in open("/proc/self/maps") if LIBRARY in line)
    assert event.address == int(first_mapping.split("-")[0], 16)
    import _ctypes
    _ctypes.dlclose(library._handle)
    [gone] = told(file=LIBRARY, kind="deleted")
    assert gone == event._replace(kind="deleted", seq=gone.seq)
    """
    check(LISTENER + source)


def test_every_one_of_many_is_told_once_each_way(check):
    source = """
    def in_bulk(kind):
        return sorted(each.name for each in told(file="bulk.py", kind=kind) if each.name != "<module>")

    names, space = [f"f{number:04}" for number in range(5000)], {}
    code = compile("".join(f"def {name}(): pass\\n" for name in names), "bulk.py", "exec")
    exec(code, space), exec(code, space)
    assert in_bulk("created") == names and in_bulk("deleted") == []
    del code
    space.clear()
    if "t" in sys.abiflags:
        gc.collect()  # without a GIL, only this frees code
    assert in_bulk("deleted") == names and profiler.counters()["code_events.dropped"] == 0
    """
    check(LISTENER + source)
