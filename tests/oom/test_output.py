import os
import random

import pytest

import hprof
from hprof.dumpfile import names
from hprof.system import output_folder
from hprof.system.mounts import mount_of, read_mounts

RUN = "20260101-000000-ab12"
OTHER_NAMES = ["mine.hpdump", "a.1.exit.hpdump", f"{RUN}.1.exit.hpdump.bak", f"x{RUN}.1.hprec"]


def make_output(folder, budget=1000):
    return output_folder.OutputFolder("/", RUN, lambda: {"output_dir": str(folder), "disk_budget": budget})


def write(folder, name, age):
    path = folder / name
    path.write_bytes(bytes(100))
    os.utime(path, (1000 - age, 1000 - age))
    return path


def test_names_parse_back():
    run = names.new_run_id()
    assert names.parse(names.dump_name(run, 7, "near_limit", 2)) == (run, 7, "near_limit", 2)
    assert names.parse(names.dump_name(run, 7, "../After Load-2")) == (run, 7, "_after_load_2", 1)
    assert names.parse(names.recorder_name(run, 7)).is_recorder


def test_dump_paths_are_never_given_twice(tmp_path):
    folder = make_output(tmp_path / "new" / "folder")
    paths = [folder.new_dump_path("manual") for _ in range(3)]
    assert [names.parse(os.path.basename(path)).number for path in paths] == [1, 2, 3]
    os.close(output_folder.create_private(paths[0]))
    assert os.stat(paths[0]).st_mode & 0o777 == 0o600
    assert make_output(folder.path).new_dump_path("manual") == paths[1]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(hprof.Error, match=r"output folder .*file: Not a directory"):
        make_output(tmp_path / "file").new_dump_path("manual")


def test_budget_evicts_the_oldest_first(tmp_path):
    paths = [write(tmp_path, names.dump_name(RUN, 1, "manual", n), age=10 - n) for n in range(1, 6)]
    make_output(tmp_path, budget=250).enforce_budget()
    assert sorted(tmp_path.iterdir()) == paths[3:]


def test_budget_keeps_foreign_files_live_recorders_and_the_newest_oom_dump(tmp_path):
    foreign = write(tmp_path, "saved.hpdump", age=9)
    link = tmp_path / names.dump_name(RUN, 9, "exit")
    link.symlink_to(foreign)
    write(tmp_path, names.dump_name(RUN, 1, "near_limit"), age=8)
    newest = write(tmp_path, names.dump_name(RUN, 1, "memory_error"), age=7)
    write(tmp_path, names.recorder_name(RUN, os.getpid()), age=6)
    write(tmp_path, names.dump_name(RUN, 1, "exit"), age=1)
    live = tmp_path / names.recorder_name(RUN, 2)
    with open(output_folder.create_private(str(live)), "wb", buffering=0) as recorder:
        recorder.write(bytes(50))
        make_output(tmp_path, budget=0).enforce_budget()
    assert set(tmp_path.iterdir()) == {foreign, link, newest, live}


def test_budget_evicts_in_order_among_thousands_of_files(tmp_path):
    ages = random.Random(1).sample(range(3000), 3000)
    paths = {
        age: write(tmp_path, names.dump_name(RUN, pid, "exit"), age / 10) for pid, age in enumerate(ages)
    }
    make_output(tmp_path, budget=700 * 100).enforce_budget()
    assert set(tmp_path.iterdir()) == {paths[age] for age in range(700)}


@pytest.mark.parametrize(
    ("name", "is_ours"),
    [(names.dump_name(RUN, 7, "After Load", 12), True), (names.recorder_name(RUN, 7), True)]
    + [(name, False) for name in OTHER_NAMES],
)
def test_the_core_and_python_know_the_same_names(tmp_path, name, is_ours):
    path = write(tmp_path, name, age=1)
    make_output(tmp_path, budget=0).enforce_budget()
    assert (names.parse(name) is not None, not path.exists()) == (is_ours, is_ours)


def test_the_innermost_mount_decides(tmp_path):
    (tmp_path / "mountinfo").write_text(
        "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "2 1 0:5 / /my\\040dumps rw shared:2 - tmpfs tmpfs rw,size=64k\n"
        "3 2 8:2 /sub /my\\040dumps/disk rw - xfs /dev/sda2 rw\n"
    )
    mounts = read_mounts(str(tmp_path))
    paths = ["/my dumps", "/my dumps/new", "/my dumps/disk/new", "/my dumps2"]
    assert [mount_of(path, mounts).is_in_memory for path in paths] == [True, True, False, False]
