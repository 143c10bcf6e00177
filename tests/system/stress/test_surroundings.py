"""The program takes away what hprof works with: descriptors, its folder, its rights, and the disk."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

import hprof
from dumps import Seen

TIMED = {"HPROF": 1, "HPROF_DUMP_EVERY": "20ms", "HPROF_DUMP_AT_EXIT": "true", "HPROF_DISK_BUDGET": "16MiB"}
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def assert_only_notices(stderr, *causes):
    lines = stderr.splitlines()
    assert all(line.startswith("hprof: ") and "internal error" not in line for line in lines), stderr
    assert "set aside" not in stderr and len(lines) <= 6, stderr
    assert all(cause in stderr for cause in causes), stderr


def assert_is_a_whole_exit_dump(folder):
    [path] = folder.glob("*.exit.hpdump")
    assert len(Seen(path).instances("Marker")) == 1000
    assert hprof.load(path).sites()[0].stack[0].function.startswith("hoard")


def test_descriptors_that_are_closed_and_reused_stay_the_programs(launch, tmp_path):
    source = """
        chance = random.Random(SEED)
        for turn in range(TURNS):
            os.closerange(3, 1024)
            mine = [os.open(f"mine{n}", os.O_RDWR | os.O_CREAT | os.O_TRUNC) for n in range(12)]
            for descriptor in mine:
                os.write(descriptor, b"mine")
            time.sleep(chance.random() / 10)
            for n, descriptor in enumerate(mine):
                assert os.fstat(descriptor).st_ino == os.stat(f"mine{n}").st_ino
                assert os.lseek(descriptor, 0, os.SEEK_CUR) == 4 and os.pread(descriptor, 9, 0) == b"mine"
        kept = hoard()
    """
    assert_only_notices(launch(source, env=TIMED).stderr)
    assert_is_a_whole_exit_dump(tmp_path / "hprof-dumps")


def test_a_dump_under_way_lets_go_of_a_descriptor_that_became_the_programs(launch, tmp_path):
    source = """
        import io
        profiler, events = hprof.start(), []
        raw = open(os.open("raw", os.O_WRONLY | os.O_CREAT), "wb", buffering=0, closefd=False)
        for target in (None, "heap.hpdump", io.BytesIO(), raw):
            profiler.snapshot(target, sync=False, on_done=events.append)
        os.closerange(3, 1024)
        mine = [os.open(f"mine{n}", os.O_RDWR | os.O_CREAT) for n in range(12)]
        profiler.stop()
        assert all(os.write(descriptor, b"mine") == 4 for descriptor in mine)
        assert len(events) == 4 and all(e.status == "complete" or "closed" in e.error for e in events), events
    """
    assert launch(source).stderr == ""
    assert {path.read_bytes() for path in tmp_path.glob("mine*")} == {b"mine"}
    assert {path.stat().st_nlink for path in tmp_path.glob("mine*")} == {1}


def test_a_daemon_with_no_streams_in_another_folder(launch, tmp_path):
    source = """
        if child := os.fork():
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os.setsid()
        os.mkdir("gone")
        os.chdir("gone")
        os.rmdir("../gone")
        os.closerange(0, 1024)
        os.umask(0o777)
        kept = hoard()
        profiler = hprof.start()
        for turn in range(TURNS // 4):
            profiler.configure({"sampling.interval": 100_000 + turn, "stacks.enabled": turn % 2 == 0})
            with_the_gil(turn)
            assert profiler.snapshot().status == "complete"
        profiler.configure({"dump.every": "off"})
        profiler.snapshot(reason="exit")
        profiler.stop()
        os.chdir("/")
        assert os.listdir("/proc/self/fd") == ["0"]
    """
    assert launch(source, env=TIMED | {"HPROF_DUMP_AT_EXIT": "false"}).stderr == ""
    assert_is_a_whole_exit_dump(tmp_path / "hprof-dumps")


def test_the_output_folder_is_removed_again_and_again(launch, tmp_path):
    source = """
        import shutil
        for turn in range(TURNS):
            shutil.rmtree("hprof-dumps", ignore_errors=True)
            time.sleep(0.01)
        kept = hoard()
    """
    assert_only_notices(launch(source, env=TIMED).stderr)
    assert_is_a_whole_exit_dump(tmp_path / "hprof-dumps")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
@pytest.mark.parametrize("mode", [0o1777, 0o755], ids=["shared folder", "root's folder"])
def test_dropped_privileges(launch, mode):
    source = """
        hprof.start({"stacks.enabled": True})
        snapshot()
        sys.meta_path.clear()  # whether or not the new user could read hprof's modules
        with beside(with_the_gil, without_the_gil):
            os.setgroups([])
            os.setgid(65534)
            os.setuid(65534)
            kept = hoard()
            hprof.start({"stacks.interval": "2ms"})
            time.sleep(0.3)
        if (child := os.fork()) == 0:
            os._exit(7)
        assert os.waitpid(child, 0)[1] == 7 << 8
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(mode)
        done = launch(source, env=TIMED | {"HPROF_OUTPUT_DIR": folder, "HPROF_DUMP_EVERY": "off"})
        if mode == 0o755:
            assert_only_notices(done.stderr, "Permission denied")
        else:
            assert done.stderr == ""
            assert_is_a_whole_exit_dump(folder)


def test_a_limit_on_file_size_whose_signal_would_kill(launch, tmp_path):
    source = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, most))
        profiler = hprof.start({"dump.at_exit": True})
        for target in (None, "heap.hpdump", len):
            try:
                profiler.snapshot(target)
            except hprof.DumpError as error:
                print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        kept = hoard()
    """
    done = launch(source)
    assert done.stdout.count("File too large") == 3
    assert_only_notices(done.stderr, "there is no flight recorder")
    [cut] = tmp_path.glob("hprof-dumps/*.manual.hpdump")
    assert hprof.load(cut).report()["complete"] is False
    assert_is_a_whole_exit_dump(tmp_path / "hprof-dumps")


def test_a_disk_that_fills_and_empties(launch, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("this user can't have mounts of its own")
    source = """
        import errno, shutil, subprocess
        os.mkdir("small")
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "none", "small"], check=True)
        profiler = hprof.start({"output_dir": "small", "dump.every": "20ms", "disk_budget": "6MiB"})

        def fill():
            with open("small/filler", "ab", buffering=0) as filler:
                try:
                    while True:
                        filler.write(bytes(1 << 16))
                except OSError as error:
                    assert error.errno == errno.ENOSPC

        with beside(with_the_gil, without_the_gil):
            for turn in range(TURNS // 8):
                fill()
                profiler.configure({"sampling.enabled": turn % 3 != 1, "sampling.interval": 4096 + turn})
                time.sleep(0.1)
                if turn % 2:
                    os.unlink("small/filler")
        profiler.configure({"dump.every": "off", "sampling.enabled": True})
        fill()
        try:
            profiler.snapshot("small/heap.hpdump")
        except hprof.DumpError as error:
            print(error)
        os.unlink("small/filler")
        kept = hoard()
        shutil.copy(profiler.snapshot(reason="exit").path, FOLDER)
    """
    done = launch(source, wrapper=PRIVATE_MOUNTS)
    assert "No space left on device" in done.stdout
    assert_only_notices(done.stderr)
    assert_is_a_whole_exit_dump(tmp_path)
