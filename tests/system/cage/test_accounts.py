"""The account of runs in which a real kernel killed a process, as text, JSON and page."""

import html
import re
import sys

import pytest

from cage.guest import in_guest
from running import hprof, report, script

PROGRAM = """
    import os, shutil, signal, subprocess, sys, time

    HOARD = []

    def leak(mebibytes):
        for number in range(2 * mebibytes):
            HOARD.append(b"x" * ((1 << 19) + number % 2))
            time.sleep(0.005)

    def set_oom_score(score):
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write(str(score))

    def die():
        leak(400)

    def restart():
        time.sleep(1)
        shutil.copytree("hprof-dumps", "while-it-ran")
        import hprof
        hprof.snapshot()

    def workers():
        # The kernel may kill again before its first victim's pages are back. That may hit only the leaker.
        set_oom_score(-1000)
        ready, tell = os.pipe()
        healthy = []
        for number in range(7):
            if not (pid := os.fork()):
                if number == 0:
                    set_oom_score(1000)
                    HOARD.append(b"h" * (6 << 20))
                os.write(tell, b".")
                signal.pause()
            healthy.append(pid)
            os.read(ready, 1)
        if not (leaker := os.fork()):
            set_oom_score(0)
            # It stops at the kill itself. By the time that the victim is gone, it might have caused another.
            events = open("/sys/fs/cgroup/memory.events", "rb", buffering=0)
            kills = lambda: os.pread(events.fileno(), 4096, 0).partition(b"oom_kill ")[2].split()[0]
            before = kills()
            while kills() == before:
                leak(1)
            os._exit(0)
        os.waitpid(leaker, 0)
        print(leaker, healthy[0], os.waitstatus_to_exitcode(os.waitpid(healthy[0], 0)[1]), flush=True)
        for pid in healthy[1:]:
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)

    def other_program():
        leak(7)
        # tail keeps all of a line that never ends.
        child = subprocess.Popen(["tail"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)
        print(child.pid, flush=True)
        try:
            while True:
                child.stdin.write(bytes(1 << 19))
                time.sleep(0.01)
        except BrokenPipeError:
            child.wait()

    globals()[sys.argv[1]]()
"""
# Only this shell is exempt from the kill. Files go to the guest's own disk, and are copied out afterwards.
ONE_AFTER_ANOTHER = """
    echo -1000 > /proc/self/oom_score_adj
    program=$1; shift
    for story; do
        folder=$(mktemp -d -p /var/tmp)
        for step in $(echo $story | tr , ' '); do
            (echo 0 > /proc/self/oom_score_adj; cd $folder; HPROF=1 exec "$0" "$program" $step >> printed)
        done
        cp -a $folder $story
    done
"""
RESTART = "die,restart"

pytestmark = pytest.mark.timeout(1600)


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """The stories share one guest, whose start takes longer than they do."""
    folder = tmp_path_factory.mktemp("stories")
    stories = RESTART, "workers", "other_program"
    command = "sh", "-c", ONE_AFTER_ANOTHER, sys.executable, script(folder, PROGRAM), *stories
    in_guest(folder, "v2", *command, status=0)

    def views(story, dumps="hprof-dumps"):
        """What the program printed, the JSON, and the words of the text and of the page."""
        place = folder / story
        hprof(place, "report", dumps, "--html", "report.html")
        main = re.search("<main>(.*)</main>", (place / "report.html").read_text(), re.DOTALL)[1]
        data, words = (
            report(place, dumps),
            [hprof(place, "report", dumps).stdout, html.unescape(re.sub("<.*?>", "", main))],
        )
        assert all(data["verdict"] in each for each in words)
        return [int(word) for word in (place / "printed").read_text().split()], data, words

    return views


@pytest.mark.parametrize("dumps", ["hprof-dumps", "while-it-ran"])
def test_after_a_restart_the_death_leads(told, dumps):
    _, data, words = told(RESTART, dumps)
    assert [group["count"] for group in data["deaths"]] == [1]
    assert data["ending"]["how"] == "out_of_memory"
    assert data["process"]["rss_bytes"] > 150 << 20
    assert "HOARD (list)" in data["suspects"][0]["path"]
    for each in words:
        assert "was killed at" in each and "HOARD (list)" in each


def test_the_dump_of_one_worker_explains_the_death_of_another(told):
    (leaker, victim, status), data, words = told("workers")
    assert status == -9
    first = data["suspects"][0]
    assert (first["pid"], first["path"][1]) == (leaker, "HOARD (list)")
    assert first["retained_bytes"] > 100 << 20
    deaths = {each["pid"]: each["ending"]["how"] for group in data["deaths"] for each in group["processes"]}
    assert deaths in ({victim: "out_of_memory"}, dict.fromkeys((victim, leaker), "out_of_memory"))
    for each in words:
        assert first["summary"] in each and "no object graph" not in each
        assert f"pid {leaker}" in each and re.search(f"pid {victim}.*(killed|out of memory)", each)


def test_a_child_that_is_not_python_is_named_before_the_parents_small_list(told):
    (child,), _, words = told("other_program")
    for each in words:
        named = re.search(rf"tail \(pid {child}\)", each)
        assert named and named.start() < each.index("HOARD")
        sentence = each[max(named.start() - 200, 0) : named.end() + 200]
        assert any(int(amount) > 120 for amount in re.findall(r"(\d+) MiB", sentence))
