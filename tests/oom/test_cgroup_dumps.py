"""When the guard dumps in cgroups that hide something, or that swap. tests/system/cage has real ones."""

import textwrap

import pytest

from running_out import MIB, facts, program

HELPERS = """
from cgroups import MadeUp
system = MadeUp(os.getcwd())
cgroups.PROC = str(system.proc)

def climb(charge, first, last):
    "Grows along with the made-up usage. Any dump that is due up to `last` is written before this returns."
    for used in range(first, last + 1):
        HOARD.append(b"x" * MIB)
        charge(used)
        profiler.guard.arm(action=profiler.config["oom.action"])  # reads all the files now
        bytes(MIB)
    return dumps()
"""


def run(folder, body, **options):
    return program(folder, HELPERS + textwrap.dedent(body), **options)


def usages(folder):
    return [(dump["used_bytes"] // MIB, dump["limit_bytes"] // MIB) for dump in facts(folder)]


def near(*pairs):
    return [(pytest.approx(used, abs=2), limit) for used, limit in pairs]


NO_STAT = """
    system.join("/", 1)
    (system.top / "memory.limit_in_bytes").write_text(str(LIMIT * MIB))
    usage = os.open(system.top / "memory.usage_in_bytes", os.O_CREAT | os.O_WRONLY)
    def charge(used):
        os.pwrite(usage, b"%-20d" % (used * MIB), 0)
"""


def test_without_memory_stat_there_is_a_dump(tmp_path):
    body = """
    charge(880)
    start()
    climb(charge, 880, 930)
    wait_for(dumps)
    """
    run(tmp_path, NO_STAT.replace("LIMIT", "1000") + body)
    [(used, limit)] = usages(tmp_path)
    assert 899 <= used <= 930 and limit == 1000


def test_without_memory_stat_a_full_cache_neither_ends_the_program_nor_hides_its_leak(tmp_path):
    body = """
    charge(LIMIT)
    start(action="raise")
    try:
        while len(HOARD) < 200:
            HOARD.append(b"x" * MIB)
    except MemoryError:
        assert profiler.guard.usage().rss_bytes > 0.85 * LIMIT * MIB
    assert len(HOARD) < 200 and dumps()
    """
    limit = (
        '    LIMIT = int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE // MIB * 5 // 4 + 60\n'
    )
    run(tmp_path, limit + NO_STAT + body)
    assert facts(tmp_path)[-1]["rss_bytes"] > 0.85 * facts(tmp_path)[-1]["limit_bytes"]


HIDDEN = """
    system.join("/task/box", 1, mount_root="/task/box")
    def charge(used):
        system.group("/", limit=None, anon=used, inherited=100)
    charge(45)
"""


def test_a_limit_shared_with_hidden_containers_has_early_dumps_and_then_the_real_one(tmp_path):
    body = """
    start(action="exit")
    assert climb(charge, 45, 55) == 0
    assert climb(charge, 56, 84) == 2
    charge(45)
    assert climb(charge, 58, 84) == 2
    print("alive", flush=True)
    climb(charge, 85, 95)
    """
    assert run(tmp_path, HIDDEN + body, status=3).stdout == "alive\n"
    assert usages(tmp_path) == near((60, 100), (75, 100), (90, 100))


def test_oom_limit_takes_the_place_of_early_dumps(tmp_path):
    body = """
    start(limit="100GiB")
    for used in range(45, 85):
        HOARD.append(b"x" * MIB)
        charge(used)
    rest()
    assert dumps() == 0
    """
    run(tmp_path, HIDDEN + body)


@pytest.mark.parametrize(
    ("version", "allowed", "expected"), [(1, 40, [90]), (2, 40, [90]), (2, None, [54, 90])]
)
def test_the_dump_comes_as_swap_runs_out(tmp_path, version, allowed, expected):
    body = f"""
    system.join("/job", {version})
    def charge(used):
        swapped = max(used - 60, 0)
        system.group("/job", limit=60, anon=used - swapped)
        system.swap("/job", {allowed}, used=swapped)
        system.machine_swap(1000, ({allowed} and 1000 or 40) - swapped)
    charge(40)
    start()
    climb(charge, 40, 93)
    """
    run(tmp_path, body)
    assert [used for used, _ in usages(tmp_path)] == pytest.approx(expected, abs=2)


def test_a_limit_that_keeps_moving_does_not_dump_each_time(tmp_path):
    body = """
    system.join("/job")
    def charge(used):
        system.group("/job", limit=100, anon=used)
    charge(80)
    start()
    assert climb(charge, 80, 92) == 1
    for high in (99, 98, 100, 98, 99) * 2:
        (system.top / "job/memory.high").write_text(str(high * MIB))
        climb(lambda used: None, 0, 0)
    assert dumps() == 1
    """
    run(tmp_path, body)
