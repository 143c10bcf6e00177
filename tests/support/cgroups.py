"""Made-up /proc and cgroup folders, laid out as the kernel's are. Sizes are in MiB."""

from pathlib import Path

MIB = 1 << 20
_V1_UNLIMITED = 9223372036854771712


class MadeUp:
    """Point `hprof.system.cgroups.PROC` at `proc`."""

    def __init__(self, folder):
        self.proc, self.top = Path(folder, "proc/self"), Path(folder, "cgroup")
        self.version = 2
        self.proc.mkdir(parents=True, exist_ok=True)
        self.top.mkdir(exist_ok=True)

    def join(self, path, version=2, mount_root="/"):
        self.version = version
        kind = "cgroup2 cgroup2 rw" if version == 2 else "cgroup cgroup rw,memory"
        (self.proc / "mountinfo").write_text(
            f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n30 1 0:8 {mount_root} {self.top} ro - {kind}\n"
        )
        (self.proc / "cgroup").write_text(f"0::{path}\n" if version == 2 else f"5:cpu:/\n4:memory:{path}\n")

    def group(self, path, limit, anon=0, tmpfs=0, inactive_file=0, active_file=0, slab=0, inherited=None):
        """Make a cgroup, or change it under a reader's open descriptors."""
        folder = self.top / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        cache = tmpfs + inactive_file + active_file
        lists = {"inactive_file": inactive_file, "active_file": active_file}
        if self.version == 2:
            stat = {"anon": anon, "file": cache, "shmem": tmpfs, **lists, "slab_reclaimable": slab}
            limit_file, usage_file, unlimited = "memory.max", "memory.current", "max"
        else:
            stat = {"cache": 0, "inactive_file": 0, "active_file": 0, "total_cache": cache}
            stat["hierarchical_memory_limit"] = inherited or limit or _V1_UNLIMITED // MIB
            stat |= {f"total_{name}": size for name, size in lists.items()}
            limit_file, usage_file, unlimited = (
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                _V1_UNLIMITED,
            )
        _overwrite(
            folder / "memory.stat", "".join(f"{key} {int(size * MIB)}\n" for key, size in stat.items())
        )
        _overwrite(folder / usage_file, f"{int((anon + cache + slab) * MIB)}\n")
        _overwrite(folder / limit_file, f"{int(limit * MIB) if limit else unlimited}\n")
        return folder

    def machine_swap(self, total, free, swappiness=60):
        _overwrite(self.proc.parent / "meminfo", f"SwapTotal: {total << 10} kB\nSwapFree: {free << 10} kB\n")
        (self.proc.parent / "sys/vm").mkdir(parents=True, exist_ok=True)
        _overwrite(self.proc.parent / "sys/vm/swappiness", f"{swappiness}\n")
        for usage in self.top.rglob("memory.usage_in_bytes"):
            _overwrite(usage.with_name("memory.swappiness"), f"{swappiness}\n")

    def swap(self, path, limit, used=0):
        """Give a cgroup that has been made this much swap on top of its RAM; None for any amount."""
        folder = self.top / path.lstrip("/")
        if self.version == 2:
            _overwrite(folder / "memory.swap.max", f"{'max' if limit is None else limit * MIB}\n")
            _overwrite(folder / "memory.swap.current", f"{used * MIB}\n")
            return
        for name, size in (("limit_in_bytes", limit), ("usage_in_bytes", used)):
            ram = int((folder / f"memory.{name}").read_text())
            _overwrite(
                folder / f"memory.memsw.{name}", f"{_V1_UNLIMITED if size is None else ram + size * MIB}\n"
            )


def _overwrite(path, text):
    """In one write, so that a reader never finds the file empty."""
    path.touch()
    with open(path, "r+b", buffering=0) as file:
        file.write(text.encode().ljust(512))
