"""A program that embeds Python, and initialises it twice."""

import os
import sys
import sysconfig

import pytest

from running import run, script

HOST = """
    #include <Python.h>

    int main(int count, char **arguments)
    {
        for (int round = 0; round < 2; round++) {
            Py_Initialize();
            if (PyRun_SimpleString(arguments[count - 1]) < 0 || Py_FinalizeEx() < 0)
                return 1;
        }
        return 0;
    }
"""
GUEST = """
import hprof
try:
    print(hprof.start().running)
except hprof.Error as error:
    print(error)
"""


def test_a_second_life_is_refused_and_the_program_runs_on(tmp_path):
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    if not os.path.exists(f"{folder}/libpython{version}.so"):
        pytest.skip("needs a shared libpython")
    flags = [
        f"-I{sysconfig.get_path('include')}",
        f"-L{folder}",
        f"-Wl,-rpath,{folder}",
        f"-lpython{version}",
    ]
    run([os.environ.get("CC", "cc"), script(tmp_path, HOST, "host.c"), "-o", "host", *flags], tmp_path)
    places = {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = run([tmp_path / "host", GUEST], tmp_path, env=places)
    first, second = done.stdout.splitlines()
    assert first == "True" and second.endswith("can't be used again after Py_Finalize")
