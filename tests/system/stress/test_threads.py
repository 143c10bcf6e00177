"""hprof starts, stops and changes while the program's threads, greenlets and interpreters allocate."""

import shutil

import pytest

from builds import with_gil_only
from dumps import Seen


def test_against_threads_with_and_without_the_gil(stress):
    stress("""
        with beside(with_the_gil, with_the_gil, without_the_gil, without_the_gil, on_new_threads):
            meddle(turns=2 * TURNS)
    """)


def test_from_several_threads_at_once(stress):
    stress("""
        def meddler(seed):
            chance = random.Random(seed)
            for _ in range(TURNS):
                try:
                    meddle_once(chance)
                except hprof.Error as error:
                    assert "has stopped" in str(error), error

        threads = [threading.Thread(target=meddler, args=(SEED + n,)) for n in range(3)]
        with beside(with_the_gil, without_the_gil):
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """)


def test_a_start_or_a_fork_while_another_thread_stops(stress):
    stress("""
        class Slow:
            @hprof.hookimpl
            def hprof_stop(self):
                inside.set()
                forked.wait()

        inside, forked, old = threading.Event(), threading.Event(), hprof.start()
        old.add_plugin(Slow())
        threading.Thread(target=old.stop).start()
        inside.wait()
        if (child := os.fork()) == 0:
            os._exit(7 * hprof.start({"sampling.interval": 4096}).sampler.running)
        assert os.waitpid(child, 0)[1] == 7 << 8
        threading.Timer(0.05, forked.set).start()
        assert hprof.start({"sampling.interval": 4096}) is not old and hprof.current().running
    """)


def test_from_finalizers_and_signal_handlers(stress):
    stress("""
        import signal
        chance, depth = random.Random(SEED), 0

        def interrupt(*ignored):
            global depth
            depth += 1
            try:
                if depth == 1:
                    meddle_once(chance)
            finally:
                depth -= 1

        class Cycle:
            def __init__(self):
                self.itself = self
            __del__ = interrupt

        signal.signal(signal.SIGALRM, interrupt)
        gc.set_threshold(20)
        for turn in range(TURNS // 2):
            Cycle()
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            with_the_gil(turn)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        gc.collect()
    """)


def test_while_threads_fork_and_load_libraries(stress, library, tmp_path):
    shutil.copy(library, tmp_path / "one.so")
    shutil.copy(library, tmp_path / "two.so")
    stress("""
        import subprocess

        def loader(path):
            def load(turn):
                assert unlocked.shuffle_in_a_copy(path, turn) == 0
            return load

        def fork(turn):
            if (child := os.fork()) == 0:
                faulthandler.dump_traceback_later(100, exit=True)
                with_the_gil(turn)
                without_the_gil(turn)
                if turn % 16 == 0:
                    snapshot()
                meddle(turns=1, seed=turn)
                os._exit(7)
            assert os.waitpid(child, 0)[1] == 7 << 8

        def spawn(turn):
            assert subprocess.check_output(["echo", str(turn)], text=True) == f"{turn}\\n"
            time.sleep(0.02)

        def fork_now_and_then(turn):
            fork(turn + 1)
            time.sleep(0.1)

        hprof.start().stop()  # a child can't import any module that another thread was importing at the fork
        with beside(loader(b"./one.so"), loader(b"./two.so"), fork_now_and_then, spawn):
            meddle(fork, TURNS // 2)
    """)


def test_greenlets_switch_in_the_middle_of_everything(stress, tmp_path):
    last = stress("""
        import greenlet

        class Parked: pass

        def descend(depth, turn):
            if depth:
                return list(map(descend, [depth - 1], [turn]))[0]
            mine = Parked()
            with_the_gil(turn)
            greenlet.getcurrent().parent.switch()
            return turn

        def switch(turn):
            some = [greenlet.greenlet(descend) for _ in range(3)]
            for depth, each in enumerate(some):
                each.switch(depth * 20, turn)
            assert some[1].switch() == turn  # the others are killed

        with beside(switch, switch):
            meddle(switch)
        waiting = [greenlet.greenlet(descend) for _ in range(10)]
        for each in waiting:
            each.switch(5, 0)
    """)
    assert len(last.find("Parked")) == 10


def test_greenlets_switch_while_new_pages_wait_to_be_charged(stress):
    """A switch frees the saved copy of a stack at a moment when the thread's frames are overwritten."""
    stress("""
        import greenlet, mmap

        def descend(depth, then):
            return list(map(descend, [depth - 1], [then])) if depth else then()

        def answer():
            while True:
                asker.switch()

        def ask():
            for turn in range(300):
                untouched.append(bytes(1 << 20))
                region[turn << 18] = 1
                answerer.switch()

        profiler = hprof.start({"sampling.interval": "4KiB"})
        region, untouched = mmap.mmap(-1, 1 << 28, mmap.MAP_PRIVATE), []
        asker, answerer = greenlet.getcurrent(), greenlet.greenlet(lambda: descend(30, answer))
        answerer.switch()
        asker = greenlet.greenlet(lambda: descend(7, ask))
        asker.switch()
        assert len(untouched) == 300
        profiler.stop()
    """)


@pytest.mark.parametrize("env", [{}, {"HPROF": 1}], ids=["patched first", "hprof first"])
@with_gil_only("gevent has no build")
def test_under_gevents_patches(stress, env):
    source = """
        import gevent

        def serve(turn):
            for _ in range(TURNS // 4):
                with_the_gil(turn)
                gevent.get_hub().threadpool.apply(without_the_gil, (turn,))

        def pause(turn):
            gevent.sleep(0.001)
            if turn % 10 == 0:
                if (child := os.fork()) == 0:
                    hprof.start().stop()
                    os._exit(7)
                assert os.waitpid(child, 0)[1] == 7 << 8

        servers = [gevent.spawn(serve, turn) for turn in range(4)]
        meddle(lambda turn: gevent.sleep(0.001))
        gevent.joinall(servers, raise_error=True)
        meddle(pause, 11)
    """
    stress(source, before="from gevent import monkey; monkey.patch_all()", env=env)


def test_subinterpreters_come_and_go(stress):
    last = stress("""
        interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        CODE = '''if True:
            class Elsewhere: pass
            KEPT = [Elsewhere() for _ in range(100)]
            for _ in range(5):
                assert sum(len(str(n) * 50) for n in range(2000)) == 344500
        '''

        def visit(turn):
            other = interpreters.create()
            assert interpreters.run_string(other, CODE) is None
            interpreters.destroy(other)

        lasting = interpreters.create()
        assert interpreters.run_string(lasting, CODE) is None
        with beside(visit, without_the_gil):
            meddle()
        import atexit
        atexit.register(interpreters.destroy, lasting)
    """)
    assert len(last.find("Elsewhere")) == 100


@pytest.mark.parametrize("mode", ["SAMPLING_NATIVE", "TRACKING_ENABLED", "STACKS_ENABLED"])
@pytest.mark.parametrize("meddler", [False, True])
def test_exit_under_daemon_threads(launch, tmp_path, mode, meddler):
    source = f"""
        def for_ever(job):
            for turn in itertools.count():
                job(turn)

        def meddle_too(turn):
            with contextlib.suppress(hprof.Error):
                meddle_once(random.Random(SEED + turn))

        class Late:
            def __del__(self, write=os.write):
                write(1, b"late %d" % len([bytes(1000) for _ in range(1000)]))

        sys.setswitchinterval(2e-4)
        assert unlocked.leave_a_thread_running() == 0
        for job in [with_the_gil, lambda turn: unlocked.shuffle(turn, 300, 2)] + [meddle_too] * {meddler}:
            threading.Thread(target=for_ever, args=(job,), daemon=True).start()
        sys.late = Late()
        for turn in range(10):
            with_the_gil(turn)
        sys.exit(5)
    """
    env = {
        "HPROF": 1,
        f"HPROF_{mode}": "true",
        "HPROF_SAMPLING_INTERVAL": "4KiB",
        "HPROF_DUMP_AT_EXIT": "true",
    }
    done = launch(source, env=env, status=5)
    assert (done.stdout, done.stderr) == ("late 1000", "")
    assert not list(tmp_path.rglob("*.hprec"))
    if not meddler:
        [dump] = tmp_path.glob("hprof-dumps/*.exit.hpdump")
        assert len(Seen(dump).instances("Marker")) == 1000
