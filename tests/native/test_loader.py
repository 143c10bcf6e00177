"""The loader behaves as it does without hprof, and what it loads is patched."""

import ctypes
import os

import pytest


def test_dlopen_keeps_the_callers_search_path(check, build):
    build("private/libprivate.so")
    check("""
        profiler, library = start(), Library(LIBRARY)
        for name in (b"libprivate.so", b"$ORIGIN/private/libprivate.so"):
            handle = library.open_library(name)
            assert handle, name
            block = ctypes.CFUNCTYPE(pointer, size_t)(library.find(handle, b"by_malloc"))(MIB)
            assert large_blocks()[0].stack[0].file.endswith("private/libprivate.so")
            library.release(block)
            library.close_library(handle)
    """)


def test_dlsym_keeps_the_callers_scope(check, build, library):
    front = build("libfront.so", "-Wl,--no-as-needed", library)
    source = """
        front, behind = Library(sys.argv[2]), Library(LIBRARY)
        find = lambda: (front.find_next(b"by_malloc"), front.find_default(b"by_malloc"))
        expected = find()
        assert expected == tuple(ctypes.cast(each["by_malloc"], pointer).value for each in (behind, front))
        profiler = start()
        assert find() == expected
    """
    check(source, front)


def test_the_loaders_errors_come_through(check):
    check("""
        def messages():
            for attempt in (lambda: ctypes.CDLL("/no/such.so"), lambda: ctypes.CDLL(LIBRARY).no_such):
                try:
                    attempt()
                except (OSError, AttributeError) as error:
                    yield str(error)

        expected = list(messages())
        profiler = start()
        assert list(messages()) == expected and len(expected) == 2
    """)


def test_names_follow_a_library_that_takes_anothers_place(check, build):
    source = """
        profiler, library = start(), Library(LIBRARY)
        for path in sys.argv[2:] * 2:
            handle = library.open_library(path.encode())
            block = ctypes.CFUNCTYPE(pointer, size_t)(library.find(handle, b"by_helpers"))(MIB)
            library.close_library(handle)
            assert large_blocks()[0].stack[0].file == path
            library.release(block)
    """
    check(source, build("libone.so"), build("libtwo.so"))


@pytest.mark.parametrize("forks", [True, False], ids=["forking", "not forking"])
def test_beside_loading_forking_and_restarting(check, build, forks):
    source = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        profiler, library = start(), Library(LIBRARY)
        for path in (None, *map(str.encode, sys.argv[2:])):
            threading.Thread(target=library.churn, args=(path,)).start()
        for turn in range(12):
            profiler.sampler.start(native=False)
            profiler.sampler.start(native=True)
            if not {forks}:
                block = library.by_other_helpers(MIB)
                assert sizes() == [MIB]
                library.release(block)
                continue
            if (child := os.fork()) == 0:
                library.by_other_helpers(MIB)
                os._exit(sizes() != [MIB])
            assert os.waitpid(child, 0)[1] == 0
        ctypes.c_int.in_dll(library, "stopping").value = 1
    """
    check(source, build("libchurn1.so", "-Wl,-z,lazy"), build("libchurn2.so", "-Wl,-z,now"), timeout=120)


def test_the_loaders_lock_is_not_waited_for_here_or_in_a_child(check):
    check("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        profiler, library = start(), Library(LIBRARY)
        inside, forked = threading.Event(), threading.Event()

        @ctypes.CFUNCTYPE(ctypes.c_int)
        def visit():
            inside.set()
            return forked.wait()

        threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
        inside.wait()
        block = Library(LIBRARY).by_calloc(MIB)
        needs_no_lock = hasattr(ctypes.CDLL(None), "_dl_find_object")
        assert native_names(large_blocks()[0])[0] == ("by_calloc" if needs_no_lock else "(unknown)")
        library.release(block)
        if (child := os.fork()) == 0:
            library.by_malloc(MIB)
            seen = sizes()
            profiler.stop()
            os._exit(seen != [MIB])
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "_dl_find_object"), reason="needs glibc 2.35")
def test_a_library_that_is_never_asked_for_a_symbol_is_found_too(check, build):
    unasked = build("unasked/libunasked.so")
    source = """
        class Listener:
            @hprof.hookimpl
            def hprof_code(self, events):
                if any(each.name == "libunasked.so" for each in events):
                    found.set()

        profiler, library, found = start(), Library(LIBRARY), threading.Event()
        profiler.add_plugin(Listener)
        assert library.open_library(b"libunasked.so") and found.wait(60)
    """
    check(source, env={"LD_LIBRARY_PATH": f"{unasked.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"})
