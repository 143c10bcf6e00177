"""Snapshots beside interpreters that have a GIL of their own."""

import sys

import pytest

from running import python


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs the _interpreters module")
def test_an_interpreter_may_end_while_its_gil_is_awaited(tmp_path):
    source = """
        import _interpreters, os, threading, hprof

        # Error handlers are dropped last, and a list from its end: the pipe closes, and then a long stretch
        # without bytecode leads up to the interpreter's end.
        ENDING = '''if True:
            import codecs, io
            codecs.register_error("held", [[str(n) for n in range(500_000)], io.FileIO({}, "w")].append)
        '''

        def live_and_end(writer):
            other = _interpreters.create()
            assert _interpreters.exec(other, ENDING.format(writer)) is None
            _interpreters.destroy(other)

        for _ in range(4):
            reader, writer = os.pipe()
            thread = threading.Thread(target=live_and_end, args=[writer])
            thread.start()
            os.read(reader, 1)
            assert hprof.snapshot("heap.hpdump").status == "complete"
            thread.join()
    """
    # An interpreter's state is then a mapping of its own, which faults once it is freed.
    python(tmp_path, source, env={"MALLOC_MMAP_THRESHOLD_": 65536})
