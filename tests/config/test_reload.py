import os

import pytest

from hprof.config.reload import Reloader


def polls(reloader):
    return [reloader.saved() for _ in range(3)]


def in_place(file):
    file.write_text("bb")


def by_rename(file):
    file.with_suffix(".tmp").write_text("b")
    file.with_suffix(".tmp").replace(file)


def keeping_size_and_time(file):
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("b")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("save", [in_place, by_rename, keeping_size_and_time, os.unlink])
def test_a_save_is_told_once_when_it_has_settled(tmp_path, save):
    file = tmp_path / "hprof.toml"
    file.write_text("a")
    reloader = Reloader(str(file))
    file.read_text()
    (tmp_path / "neighbour").write_text("")
    assert polls(reloader) == [False, False, False]
    save(file)
    assert polls(reloader) == [False, True, False]


def test_every_config_map_swap_is_seen(tmp_path):
    def publish(version):
        (tmp_path / version).mkdir()
        (tmp_path / version / "hprof.toml").write_text("a")
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("..1")
    (tmp_path / "hprof.toml").symlink_to("..data/hprof.toml")
    reloader = Reloader(str(tmp_path / "hprof.toml"))
    for version in ("..2", "..3"):
        publish(version)
        assert polls(reloader) == [False, True, False]
