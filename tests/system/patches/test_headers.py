"""What the core takes from the headers that it is compiled with."""

import re
import shutil
from pathlib import Path

import pytest

from libraries import compile_library
from running import run

CORE = Path(__file__).parents[3] / "hprof/native/core"
SELF_TEST = Path(__file__).parent / "programs" / "self_test_alone.c"
MINORS = ["3.12", "3.13", "3.14"]
PIECE = re.compile(r"^(?:<(\S+)>|Contents of section (\.(?:ro)?data\S*)):\n((?:[ \t].+\n)*)", re.MULTILINE)
# The start of the search; a function that was only reworded; and tables that the core does not use.
MAY_DIFFER = re.compile(r"^compat/probe\.c| Py_SIZE$|\._PyOpcode_\w+$")


def functions_and_data(object_file):
    command = ["objdump", "-drs", "--no-addresses", "--no-show-raw-insn", object_file]
    shown = run(command, object_file.parent).stdout
    return {(function or section, text) for function, section, text in PIECE.findall(shown)}


def differences(one_build, other_build):
    files = sorted(one_build.rglob("core/*/*.c.o"))
    assert len(files) == len(list(CORE.glob("*/*.c")))
    for file in files:
        twin = other_build / file.relative_to(one_build)
        if file.read_bytes() != twin.read_bytes():
            for name, _ in functions_and_data(file) ^ functions_and_data(twin):
                yield f"{file.parent.name}/{file.stem} {name}"


@pytest.mark.parametrize("minor", MINORS)
def test_the_machine_code_is_the_same_whichever_release_built_it(build_on, minor):
    """So no offset, size, constant or inline function that changed is used, on any path."""
    found = set(differences(build_on(f"{minor}.0"), build_on(minor)))
    assert "compat/probe.c hp_probe_begin" in found
    assert {name for name in found if not MAY_DIFFER.search(name)} == set()


@pytest.fixture(params=MINORS)
def load_with_new_fields(request, prefix_of, tmp_path):
    """As on a release to come: the headers have a further field before each declaration that is named."""
    minor, prefix = request.param, prefix_of(request.param)

    def load(*declarations):
        headers = shutil.copytree(prefix / f"include/python{minor}", tmp_path / "include")
        texts = {path: path.read_text() for path in headers.rglob("*.h")}
        for number, declaration in enumerate(declarations):
            pattern = re.compile(rf"^ +(?:{declaration});", re.MULTILINE)
            [path] = [path for path, text in texts.items() if pattern.search(text)]
            texts[path] = pattern.sub(rf"void *new_field_{number}[3]; \g<0>", texts[path])
            path.write_text(texts[path])
        flags = ["-D_GNU_SOURCE", "-DNDEBUG", f"-I{CORE}", f"-I{headers}", f"-I{headers}/internal"]
        compile_library(SELF_TEST, tmp_path / "self_test_alone.so", *flags)
        return run([prefix / "bin/python", "-c", "import self_test_alone"], tmp_path, status=None)

    return load


def test_groups_of_fields_are_found_where_no_release_has_had_them(load_with_new_fields):
    done = load_with_new_fields(
        r"struct _gil_runtime_state _gil",
        r"PyConfig config",
        r"freefunc co_extra_freefuncs\[\w+\]",
        r"struct _obmalloc_state \*?obmalloc(?=;\s+PyObject)",
        r"struct ast_state ast",
        r"struct callable_cache callable_cache",
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("declaration", "part"),
    [
        (r"struct _gc_runtime_state gc", "interpreters|garbage collector"),
        (r"PyObject \*garbage", "interpreters|garbage collector"),
        (r"int gilstate_counter", "interpreters|threads"),
        (r"PyFrameObject \*frame_obj", "interpreters|frames"),
        (r"Py_ssize_t dk_usable", "dicts"),
        (r"PyObject \*once_registry", "fork and exit handlers"),
        (r"struct _Py_(?:list_state list|list_freelist lists|freelist lists)", "free lists"),
    ],
)
def test_any_other_move_is_refused(load_with_new_fields, declaration, part):
    done = load_with_new_fields(declaration)
    assert done.returncode == 1 and re.search(rf"ImportError: .* lays out its (?:{part});", done.stderr)
