"""Plugins in a real profiled process: added, removed, failing, slow and stuck."""

from running import python

WAIT = """
    import os, sys, threading, time, hprof

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            work()
            time.sleep(0.01)

    def work():
        return [bytearray(100_000) for _ in range(20)]

    class Counter:
        def __init__(self):
            self.calls, self.events = [], []

        @hprof.hookimpl
        def hprof_start(self):
            self.calls.append("start")

        @hprof.hookimpl
        def hprof_stop(self):
            self.calls.append("stop")

        @hprof.hookimpl
        def hprof_allocation(self, events):
            self.events.extend(events)

    profiler = hprof.start({"sampling.interval": "16KiB"})
    counter = Counter()
"""


def test_a_plugin_gets_exactly_the_events_between_its_adding_and_removal(tmp_path):
    source = """
    def before(): return bytearray(5_000_000)
    def during(): return bytearray(5_000_000)
    def after(): return bytearray(5_000_000)

    profiler.add_plugin(Counter(), "other")
    before()
    assert profiler.add_plugin(counter) == "Counter"
    during()
    profiler.remove_plugin("Counter")
    after()
    profiler.stop()
    print(counter.calls, [event.stack[0].function for event in counter.events if event.size > 4_000_000])
    """
    done = python(tmp_path, WAIT + source)
    assert (done.stdout, done.stderr) == ("['start', 'stop'] ['during']\n", "")


def test_what_a_plugin_allocates_does_not_come_back_to_it(tmp_path):
    source = """
    class Hoarder:
        kept = []

        @hprof.hookimpl
        def hprof_allocation(self, events):
            self.kept.append(bytearray(1_000_000))

    def tick():
        Hoarder.kept.append(bytearray(1_000_000))

    profiler.add_plugin(counter)
    profiler.add_plugin(Hoarder())
    profiler.every(0.01, tick)
    wait_until(lambda: len(Hoarder.kept) > 5)
    work()
    profiler.flush()
    profiler.stop()
    functions = {frame.function.rpartition(".")[2] for event in counter.events for frame in event.stack}
    print("work" in functions, functions & {"tick", "hprof_allocation"})
    """
    assert python(tmp_path, WAIT + source).stdout == "True set()\n"


def test_a_plugin_that_raises_is_named_once_and_stopped_while_the_others_go_on(tmp_path):
    source = """
    class Broken(Counter):
        @hprof.hookimpl
        def hprof_allocation(self, events):
            sys.exit("no luck")

    broken = Broken()
    profiler.add_plugin(counter)
    profiler.add_plugin(broken)
    wait_until(lambda: "stop" in broken.calls)
    counter.events.clear()
    wait_until(lambda: counter.events)
    profiler.stop()
    print(broken.calls, profiler.counters()["plugins.Broken.failed"])
    """
    done = python(tmp_path, WAIT + source)
    assert done.stdout == "['start', 'stop'] 1\n"
    [line] = done.stderr.splitlines()
    assert "plugin Broken is set aside" in line and "no luck" in line


def test_a_slow_plugin_loses_counted_batches(tmp_path):
    source = """
    class Slow:
        @hprof.hookimpl
        def hprof_allocation(self, events):
            time.sleep(0.3)

    profiler.add_plugin(counter)
    profiler.add_plugin(Slow())
    wait_until(lambda: profiler.counters().get("plugins.Slow.dropped_events"))
    counter.events.clear()
    wait_until(lambda: counter.events)
    """
    [line] = python(tmp_path, WAIT + source).stderr.splitlines()
    assert "plugin Slow is too slow" in line


STUCK = """
    import warnings
    from hprof.engine.delivery import hang_detection
    hang_detection.EVENT_SECONDS = hang_detection.OTHER_SECONDS = 0.3
    warnings.simplefilter("always")

    class Stuck(Counter):
        @hprof.hookimpl
        def hprof_allocation(self, events):
            if threading.get_ident() != threading.main_thread().ident:
                self.block()

        def block(self):
            self.calls.append("stuck")
            threading.Event().wait()

    stuck = Stuck()
    profiler.add_plugin(counter)
"""


def test_a_plugin_that_never_returns_is_set_aside_and_the_others_go_on(tmp_path):
    source = """
    profiler.add_plugin(stuck)
    wait_until(lambda: profiler.counters().get("plugins.Stuck.failed"))
    counter.events.clear()
    wait_until(lambda: counter.events)
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    profiler.stop()
    print(stuck.calls, counter.calls)
    """
    done = python(tmp_path, WAIT + STUCK + source)
    assert done.stdout == "['start', 'stuck'] ['start', 'stop']\n"
    assert done.stderr == "hprof: plugin Stuck is set aside: it does not return from hprof_allocation\n"


def test_stopping_does_not_wait_for_a_stuck_plugin_and_delivers_to_the_others(tmp_path):
    source = """
    profiler.add_plugin(stuck)
    wait_until(lambda: "stuck" in stuck.calls)
    last = bytearray(5_000_000)
    profiler.stop()
    print(stuck.calls, counter.calls, sum(event.size > 4_000_000 for event in counter.events))
    """
    done = python(tmp_path, WAIT + STUCK + source)
    assert done.stdout == "['start', 'stuck'] ['start', 'stop'] 1\n"


def test_no_event_is_lost_behind_a_stuck_plugin(tmp_path):
    source = """
    class First(Counter):
        @hprof.hookimpl
        def hprof_free(self, events):
            self.events.extend(events)

    first, last = First(), First()
    for plugin in (last, stuck, first):
        profiler.add_plugin(plugin)
    wait_until(lambda: profiler.counters().get("plugins.Stuck.failed"))
    profiler.stop()
    seen = [[event.seq for event in plugin.events] for plugin in (first, last)]
    print(seen[0] == seen[1][-len(seen[0]) :], sorted(seen[0]) == list(range(min(seen[0]), max(seen[0]) + 1)))
    """
    assert python(tmp_path, WAIT + STUCK + source).stdout == "True True\n"


def test_a_timer_in_an_endless_loop_is_ended_and_other_timers_go_on(tmp_path):
    source = """
    def spin():
        try:
            while True:
                time.sleep(0.01)
        finally:
            ended.append(True)

    ended, ticks = [], []
    profiler.every(0.01, spin)
    wait_until(lambda: ended)
    profiler.every(0.01, lambda: ticks.append(1))
    wait_until(lambda: len(ticks) > 2)
    print(ended)
    """
    done = python(tmp_path, WAIT + STUCK + source)
    assert (done.stdout, done.stderr) == (
        "[True]\n",
        "hprof: the timer spin does not return, and is cancelled\n",
    )


HELD = """
    from hprof.engine import lock
    lock.GRACE_SECONDS = 0.1
    inside, release, order = threading.Event(), threading.Event(), []

    class Blocking:
        @hprof.hookimpl
        def hprof_reconfigure(self):
            if threading.current_thread().name == "holder":
                inside.set()
                release.wait()

    holder = threading.Thread(target=profiler.configure, args=[{"disk_budget": "5GiB"}], name="holder")
    holder.daemon = True
"""


def test_a_thread_that_lost_the_lock_in_a_hung_plugin_waits_for_it_before_it_goes_on(tmp_path):
    source = """
    class Next:
        @hprof.hookimpl
        def hprof_reconfigure(self):
            order.append(threading.current_thread().name)
            if not release.is_set():
                release.set()
                holder.join(0.05)
                order.append("left")

    profiler.add_plugin(Next), profiler.add_plugin(Blocking)
    holder.start(), inside.wait(20)
    profiler.configure({"disk_budget": "3GiB"})
    holder.join()
    print(order)
    """
    done = python(tmp_path, WAIT + STUCK + HELD + source)
    assert done.stdout == "['MainThread', 'left', 'holder']\n"
    assert done.stderr == "hprof: plugin Blocking is set aside: it does not return from hprof_reconfigure\n"


def test_a_call_that_cannot_get_the_lock_fails_and_the_exit_still_takes_it(tmp_path):
    source = """
    class Last:
        @hprof.hookimpl
        def hprof_stop(self):
            print("stopped")

    profiler.add_plugin(Last), profiler.add_plugin(Blocking)
    holder.start(), inside.wait(20)
    usual, lock.PATIENCE_SECONDS = lock.PATIENCE_SECONDS, 0.2
    try:
        profiler.configure({"disk_budget": "3GiB"})
    except hprof.Error as error:
        print(error, profiler.config["disk_budget"] >> 30)
    lock.PATIENCE_SECONDS = usual
    """
    done = python(tmp_path, WAIT + HELD + source)
    assert done.stdout == "another thread has kept hprof busy for 0.2 seconds 5\nstopped\n"
    assert list(tmp_path.glob("hprof-dumps/*")) == []
