"""A program that embeds Python, and initialises it twice."""

import os
import sys
import sysconfig

from libraries import compile_library
from running import run, script

# Not every interpreter has a libpython to link. Preloaded into its executable, this runs in place of main.
HOST = """
    #include <Python.h>

    __attribute__((constructor)) static void host(int count, char **arguments)
    {
        unsetenv("LD_PRELOAD");
        for (int round = 0; round < 2; round++) {
            Py_Initialize();
            if (PyRun_SimpleString(arguments[count - 1]) < 0 || Py_FinalizeEx() < 0)
                exit(1);
        }
        exit(0);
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
    include = f"-I{sysconfig.get_path('include')}"
    host = compile_library(script(tmp_path, HOST, "host.c"), tmp_path / "host.so", include)
    places = {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = run([sys.executable, GUEST], tmp_path, env=places | {"LD_PRELOAD": host})
    first, second = done.stdout.splitlines()
    assert first == "True" and second.endswith("can't be used again after Py_Finalize")
