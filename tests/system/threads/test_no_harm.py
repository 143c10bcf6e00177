"""What hprof must not do to a program whose threads really run at the same time."""

import running


def test_a_shared_list_is_not_read_as_a_dict_whose_table_has_its_size(tmp_path):
    source = """
        import threading, hprof
        hprof.start()

        def shared(items):
            (thread := threading.Thread(target=items.__getitem__, args=[0])).start()
            thread.join()
            return items

        for item in ("text", None, *(bytes(size) for size in range(38))):
            print(len(shared(shared([item] * 70) + [item] * 67) * 2))
    """
    assert running.python(tmp_path, source).stdout == "274\n" * 40


def test_the_programs_callbacks_survive_two_threads_that_ask_for_collections_during_one(tmp_path):
    source = """
        import gc, threading, time, hprof
        from hprof.native import _core
        profiler, calls, kept = hprof.start(), [], [[] for _ in range(300_000)]
        gc.callbacks.append(lambda phase, details: calls.append(phase))
        for _ in range(40):
            jobs = (lambda: _core.want_events(0, True), profiler.sampler.start)
            threads = [threading.Timer(0.002, job) for job in jobs]
            [thread.start() for thread in threads]
            gc.collect(), gc.collect()
            [thread.join() for thread in threads]
            _core.want_events(0, False)
            calls.clear(), gc.collect()
            assert "stop" in calls
    """
    assert running.python(tmp_path, source).stderr == ""


def test_a_child_that_c_forks_during_a_snapshot_runs_on(tmp_path):
    source = """
        import ctypes, os, threading, hprof
        hprof.snapshot("heap.hpdump")
        libc, done = ctypes.CDLL(None), threading.Event()

        def fork():
            try:
                for _ in range(200):
                    if (child := libc.fork()) == 0:
                        libc._exit(0)
                    assert os.waitpid(child, 0)[1] == 0
            finally:
                done.set()

        threading.Thread(target=fork).start()
        while not done.is_set():
            hprof.snapshot("heap.hpdump", sync=True)
    """
    assert running.python(tmp_path, source, timeout=60).stderr == ""
