"""Builds small C libraries for tests."""

import os
import subprocess


def compile_library(source, target, *flags):
    target.parent.mkdir(parents=True, exist_ok=True)
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-O0", "-pthread", source, "-o", target]
    subprocess.run([*map(str, command), *map(str, flags), "-ldl"], check=True)
    return target
