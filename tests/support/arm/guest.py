"""A 64-bit ARM machine under QEMU, with the real kernel and Python that tests/system/arm/setup.sh fetches."""

import itertools
import shlex
import shutil
import subprocess
from pathlib import Path

from running import run, script

SUITE = Path(__file__).parents[2] / "system/arm"
CACHE = Path(__file__).parents[3] / ".ci/cache/arm"
PYTHON = "/usr/bin/python3.11"
# With -icount the guest's clock counts its instructions, so it does not run on while a busy host holds it up.
# The processor signs return addresses, by an algorithm that is fast to emulate.
_QEMU = """qemu-system-aarch64 -nodefaults -no-user-config -nic none -display none -no-reboot -serial stdio
    -machine virt -cpu max,pauth-impdef=on,sve=off,sme=off -m 1G -accel tcg -icount shift=0 -initrd initrd"""
# Every run has the same addresses, and no huge page makes resident what was not touched.
_KERNEL_OPTIONS = "console=ttyAMA0 quiet panic=-1 mitigations=off norandmaps transparent_hugepage=never"


class Guest:
    """Runs one command at a time, each in a shared copy of a folder, which is then copied back."""

    def __init__(self, page_kib, packages, folder):
        self.page_bytes = page_kib << 10
        self._jobs, self._numbers = folder / "jobs", itertools.count()
        self._jobs.mkdir()
        kernel = CACHE / f"kernel-{page_kib}"
        first = shutil.copytree(kernel / "modules", folder / "first/modules").parent
        shutil.copy(CACHE / "root/bin/busybox", first)
        Path(shutil.copy(SUITE / "init.sh", first / "init")).chmod(0o755)
        run(["sh", "-c", "find . | cpio --quiet -o -H newc > ../initrd"], first)
        command = [*_QEMU.split(), "-kernel", kernel / "image", "-append", _KERNEL_OPTIONS]
        for tag, path in {"root": CACHE / "root", "packages": packages, "jobs": self._jobs}.items():
            options = f"id={tag},path={str(path).replace(',', ',,')},security_model=none"
            command += ["-fsdev", f"local,{options},readonly={'off' if tag == 'jobs' else 'on'}"]
            command += ["-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._qemu = subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes)
        self._wait_until_ready()

    def close(self):
        with self._qemu:
            self._qemu.kill()

    def _shell(self, folder, command, status):
        job = shutil.copytree(folder, self._jobs / str(next(self._numbers)))
        (job / "command").write_text(
            f"export HOME=/tmp LANG=C.UTF-8 PYTHONHASHSEED=0; cd /jobs/{job.name}; {command}\n"
        )
        print(job.name, file=self._qemu.stdin, flush=True)
        self._wait_until_ready()
        shutil.copytree(job, folder, dirs_exist_ok=True)
        code, stdout, stderr = ((folder / name).read_text() for name in ("status", "stdout", "stderr"))
        assert int(code) == status, f"exit {code}{stdout}\n{stderr}"
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def python(self, folder, source, *arguments, before="", status=0):
        """`before` is for the shell, and may end with variables."""
        words = shlex.join([PYTHON, script(folder, source).name, *map(str, arguments)])
        return self._shell(folder, f"{before} {words}", status)

    def _wait_until_ready(self):
        console = []
        try:
            while "guest: ready" not in (line := self._qemu.stdout.readline()):
                assert line, "the guest has stopped; its console:\n" + "".join(console)
                console.append(line)
        except BaseException:  # such as the test's timeout: the next test must not take this one's answer
            self._qemu.kill()
            raise
