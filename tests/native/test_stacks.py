"""Stack samples say where each thread is, and what it is doing there."""

import platform
import sys
import textwrap

import pytest


@pytest.fixture
def check_stacks(check):
    helpers = """
        def taken():
            return profiler.counters()["stack_samples.taken"]

        def stacks(**conditions):
            return profiler.sampler.samples(kind="stack", **conditions)
    """
    return lambda source, *arguments: check(textwrap.dedent(helpers) + textwrap.dedent(source), *arguments)


def test_off_by_default_and_one_sample_on_request(check_stacks):
    check_stacks("""
        def größe():
            return profiler.stack_sampler.sample(), sys._getframe().f_lineno

        profiler = start()
        assert not profiler.stack_sampler.running and stacks() == []
        [sample], line = größe()
        assert [frame.function for frame in sample.stack] == ["größe", "<module>"]
        assert sample.stack[0][1:] == (__file__, line, False)
        assert (sample.thread_id, sample.state, sample.truncated) == (os.getpid(), "python", False)
        assert stacks() == [sample]
    """)


def test_what_is_no_line_table_is_not_read_to_its_end(check_stacks):
    """The table of code that has just been freed may seem to be gigabytes of zeros."""
    check_stacks("""
        def take():
            return profiler.stack_sampler.sample()

        TWO_LINES_ON = bytes([0x80 | 12 << 3 | 7, 0, 0])
        take.__code__ = take.__code__.replace(co_linetable=bytes(100_000) + TWO_LINES_ON * 20)
        profiler = start()
        [sample] = take()
        assert sample.stack[0].line == take.__code__.co_firstlineno
    """)


def test_lines_agree_with_the_interpreters(check_stacks):
    check_stacks("""
        def compare(frame, event, argument):
            [sample] = profiler.stack_sampler.sample()
            assert sample.stack[2][:3] == (frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno)
            compared.append(frame.f_lineno)

        import argparse
        profiler, compared = start(), []
        parser = argparse.ArgumentParser()
        sys.setprofile(lambda *event: event[1] == "c_call" and len(compared) < 150 and compare(*event))
        parser.parse_args([]), parser.format_help()
        sys.setprofile(None)
        assert len(set(compared)) > 30
    """)


def test_deep_stacks_are_cut_and_flagged(check_stacks):
    check_stacks("""
        def descend(levels):
            return descend(levels - 1) if levels else profiler.stack_sampler.sample()[0]

        profiler = start()
        assert (len(descend(253).stack), descend(253).truncated) == (255, False)
        assert (len(descend(600).stack), descend(600).truncated) == (255, True)
    """)


def test_names_outlive_their_code(check_stacks):
    check_stacks("""
        profiler, addresses = start(), []
        for number in range(30):
            space = {"sample": profiler.stack_sampler.sample}
            exec(f"def made_{number:02}(): sample()", space)
            space[f"made_{number:02}"]()
            addresses.append(id(space[f"made_{number:02}"].__code__))
            space.clear()
            __import__("gc").collect()  # without a GIL, only this frees code
        assert len(set(addresses)) < 30
        assert [each.stack[0].function for each in stacks()] == [f"made_{number:02}" for number in range(30)]
    """)


def test_each_state_is_told(check_stacks):
    check_stacks("""
        import gc

        def until_seen(state, work):
            while not any(each.stack[0].function == work.__name__ for each in stacks(state=state)):
                work()

        def in_python():
            for _ in range(200_000):
                pass

        def in_c_with_the_gil():
            sum(range(500_000))

        def in_collection():
            gc.collect()

        def asleep():
            time.sleep(0.02)

        profiler, library = start(stacks_enabled=True, stacks_interval="2ms"), Library(LIBRARY)
        works = dict(python=in_python, native=in_c_with_the_gil, gc=in_collection, waiting=asleep)
        for state, work in works.items():
            until_seen(state, work)
        assert stacks(function="in_python", state="gc") == stacks(function="asleep", state="gc") == []
        thread = threading.Thread(target=library.churn, args=(None,))
        thread.start()
        while len(stacks(thread_id=thread.native_id, state="native")) < 3:
            asleep()
        ctypes.c_int.in_dll(library, "stopping").value = 1
        assert {each.thread_id for each in stacks()} == {os.getpid(), thread.native_id}
    """)


def test_the_shares_are_those_of_the_time_spent(check_stacks):
    """The second function never reaches a point where the interpreter could be interrupted."""
    check_stacks("""
        def loops():
            for _ in range(20_000):
                pass

        def searches():
            return -1 in numbers

        profiler, numbers = start(stacks_enabled=True, stacks_interval="1ms"), list(range(20_000))
        spent = {loops: 0, searches: 0}
        while taken() < 1000:
            work = loops if spent[loops] * 3 < spent[searches] * 7 else searches
            began = time.thread_time()
            work()
            spent[work] += time.thread_time() - began
        profiler.configure({"stacks.enabled": False})
        counts = [len(stacks(function=name)) for name in ("loops", "searches")]
        assert 0.55 < counts[0] / sum(counts) < 0.85, counts
        before = taken()
        time.sleep(0.02)
        assert taken() == before
    """)


def test_hprofs_own_work_is_left_out(check_stacks):
    check_stacks("""
        class Busy:
            @hprof.hookimpl
            def hprof_start(self):
                while profiler.counters()["stack_samples.taken"] < 5:
                    time.sleep(0.01)

        profiler = start(stacks_enabled=True)
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
        profiler.add_plugin(Busy)
        assert stacks(function="Busy.hprof_start") == []
    """)


def test_it_goes_on_in_a_forked_child(check_stacks):
    check_stacks("""
        profiler = start(stacks_enabled=True)
        if (child := os.fork()) == 0:
            while not stacks(thread_id=os.getpid()):
                time.sleep(0.01)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_bad_arguments_are_named(check_stacks):
    check_stacks("""
        profiler = start()
        for arguments in ({"interval": 0}, {"interval": "soon"}, {"depth": 256}):
            try:
                profiler.stack_sampler.start(**arguments)
            except hprof.Error as error:
                assert next(iter(arguments)) in str(error)
            else:
                raise AssertionError(f"{arguments} was taken")
            assert not profiler.stack_sampler.running
    """)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs the _interpreters module")
def test_other_interpreters_are_sampled(check_stacks):
    check_stacks("""
        import _interpreters
        profiler, other = start(stacks_enabled=True, stacks_interval="2ms"), _interpreters.create()
        while not stacks(interpreter_id=1, function="inside", state="python"):
            _interpreters.exec(other, "def inside():\\n for _ in range(200_000): pass\\ninside()")
        _interpreters.destroy(other)
    """)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the filter has this machine's call numbers")
def test_in_a_sandbox_that_refuses_process_vm_readv(check_stacks):
    check_stacks("""
        import struct
        load_call, if_equal, answer, refuse, allow = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
        rules = [(load_call, 0, 0, 0), (if_equal, 0, 1, 310), (answer, 0, 0, refuse), (answer, 0, 0, allow)]
        rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        libc, no_new_privileges, seccomp = Library(None), 38, 22
        assert not libc.prctl(no_new_privileges, 1, 0, 0, 0)
        assert not libc.prctl(seccomp, 2, struct.pack("HP", 4, ctypes.addressof(rules)), 0, 0)
        profiler = start()
        [sample] = profiler.stack_sampler.sample()
        assert [frame[:2] for frame in sample.stack] == [("<module>", __file__)]
    """)
