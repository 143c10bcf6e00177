"""The C of the core has one-way layers, and only one of them knows Linux, glibc and ELF."""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "hprof" / "native" / "core"
# Highest first. Folders of one rank do not use each other.
RANKS = [
    ["module"],
    ["guard"],
    ["snapshot"],
    ["spaces"],
    ["walk"],
    ["recorder", "stacks"],
    ["code"],
    ["interpose"],
    ["sampler"],
    ["service"],
    ["format", "compat", "disk"],
    ["os"],
    ["base"],
]
RANK = {folder: rank for rank, folders in enumerate(RANKS) for folder in folders}
# What only one folder may say.
DETAILS = {
    "os": r'"/proc\b|"/sys/|\bsyscall\s*\(|\bprctl\s*\(|\bElf64_|<linux/|<(?:elf|link|malloc|sys/auxv)\.h>',
    "compat": r"\b(?:PY_VERSION_HEX|PY_MINOR_VERSION|Py_GIL_DISABLED)\b",
}

TEXT = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
COMMENT_OR_TEXT = re.compile(rf"/\*.*?\*/|//[^\n]*|({TEXT})", re.DOTALL)
INCLUDE = re.compile(r"^[ \t]*#[ \t]*(?:include\w*|import)[ \t]*(.*?)[ \t]*$", re.MULTILINE)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
LINKER_TRICK = re.compile(r"pragma\s+weak|__attribute__\s*\(\([^;{]*\b_*(?:weak|weakref|alias)_*\b")
NAME = re.compile(r"\bhp_\w+")
FUNCTION = re.compile(r"\b(hp_\w+)\s*\((?!\s*\*)")
VARIABLE = re.compile(r"\b(hp_\w+)\s*\)?\s*(?:\[[^]]*\]\s*)*(?:[=,;]|(?<=\))\()")


def read_sources(root):
    """Each file's text without its comments, by its path from `root`."""
    return {
        path.relative_to(root).as_posix(): COMMENT_OR_TEXT.sub(
            lambda found: found[1] or " ", path.read_text()
        )
        for path in sorted(root.rglob("*"))
        if path.suffix in (".c", ".h")
    }


def folder_of(path):
    return path.partition("/")[0]


def may_use(user, used):
    return user == used or RANK[user] < RANK.get(used, -1)


def code_of(text):
    return re.sub(TEXT, '""', DIRECTIVE.sub("", text))


def statements(text):
    """The declarations and definitions at file scope, each with `{}` in place of a body."""
    statement, depth = "", 0
    for piece in re.split(r"([{};])", code_of(text)):
        depth -= piece == "}"
        statement += piece if depth == 0 else ""
        depth += piece == "{"
        if depth == 0 and (piece == ";" or re.search(r"\)\s*\{\}$", statement)):
            yield statement
            statement = ""


def defined_names(text):
    """The hp_ functions and variables that a source file gives the linker."""
    for statement in statements(text):
        if not re.search(r"\b(?:static|extern|typedef|_Static_assert)\b|\bstruct \w+;", statement):
            if re.search(r"\)\s*\{\}$", statement):
                yield from FUNCTION.findall(statement)[-1:]
            elif not FUNCTION.search(statement):
                yield from VARIABLE.findall(re.sub("=.*", ";", statement, flags=re.DOTALL))


def declared_names(text):
    """Every hp_ name in a declaration, also inside a function, types included."""
    for statement in statements(text):
        if statement.endswith(";") and "=" not in statement:
            yield from NAME.findall(statement)
    prototype = r"(?<=[;{}])\s*(?!(?:return|else|do)\b)\w[\w\s]*[\s*]+hp_\w+\s*\([^;{}]*\)\s*(?=;)"
    for statement in re.findall(rf"\bextern\b[^;]*|{prototype}", code_of(text)):
        yield from NAME.findall(statement)


def include_faults(path, text, sources):
    for written in INCLUDE.findall(text):
        target = written[1:-1]
        if written.startswith("<") and folder_of(target) not in RANK and ".." not in target:
            continue
        if not (re.fullmatch(r'"\w+/\w+\.h"', written) and target in sources):
            yield f"{path} hides the layer of {written}"
        elif not may_use(folder_of(path), folder_of(target)):
            yield f"{path} includes {target} against the order"


def symbol_faults(path, text, owners):
    folder = folder_of(path)
    declared = set(declared_names(text))
    for name in sorted(owners.keys() & NAME.findall(COMMENT_OR_TEXT.sub("", text))):
        if name in declared and owners[name] != folder:
            yield f"{path} declares {name}, which belongs to {owners[name]}"
        elif not may_use(folder, owners[name]):
            yield f"{path} uses {name} against the order"
    if LINKER_TRICK.search(text):
        yield f"{path} leaves a symbol to the linker"


def detail_faults(path, text):
    for home, pattern in DETAILS.items():
        if folder_of(path) != home and (found := re.search(pattern, text)):
            yield f"{path} has {found[0]}, which belongs in {home}"


def owners_of(sources):
    return {name: folder_of(path) for path, text in sources.items() for name in defined_names(text)}


def faults(root):
    sources = read_sources(root)
    owners = owners_of(sources)
    for path, text in sources.items():
        if folder_of(path) in RANK and path.count("/") == 1:
            yield from include_faults(path, text, sources)
            yield from symbol_faults(path, text, owners)
            yield from detail_faults(path, text)
        else:
            yield f"{path} is in no folder that has a rank"


def test_the_core_keeps_to_its_layers():
    assert list(faults(CORE)) == []


def test_each_ranked_folder_exists_and_its_symbols_are_found():
    assert set(owners_of(read_sources(CORE)).values()) == set(RANK)


SOUND = {
    "guard/guard.h": "extern int hp_armed;\nextern void (*hp_alarm)(int);\nint hp_check(void);\n",
    "guard/guard.c": """
        #include "guard/guard.h"
        #include <sys/mman.h>
        #include "sampler/sampler.h"
        int hp_armed = 1;
        void (*hp_alarm)(int);
        int hp_check(void) { if (hp_armed) hp_sample(); else hp_sample(); return hp_sample(); }
        """,
    "sampler/sampler.h": '/* Not #include "guard/guard.h", nor hp_check(). */\nint hp_sample(void);\n',
    "sampler/sampler.c": '#include "sampler/sampler.h"\nint hp_sample(void) { return 0; }\n',
    "stacks/stacks.h": "",
    "os/memory.c": 'const char *path = "/proc/self/statm";\n',
}


def faults_of(files, root):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return list(faults(root))


def test_a_sound_tree_has_no_faults(tmp_path):
    assert faults_of(SOUND, tmp_path) == []


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("sampler/new.c", '#include "guard/guard.h"', "includes guard/guard.h against the order"),
        ("sampler/new.h", '  #  include "guard/guard.h" // why', "includes guard/guard.h against the order"),
        ("recorder/new.c", '#include "stacks/stacks.h"', "includes stacks/stacks.h against the order"),
        ("extras/new.c", "", "is in no folder that has a rank"),
        ("all.h", "", "is in no folder that has a rank"),
        ("sampler/inner/new.c", "", "is in no folder that has a rank"),
        ("sampler/new.c", '#include "../guard/guard.h"', 'hides the layer of "../guard/guard.h"'),
        ("sampler/new.c", '#include "os/../guard/guard.h"', 'hides the layer of "os/../guard/guard.h"'),
        ("sampler/new.c", "#include <guard/guard.h>", "hides the layer of <guard/guard.h>"),
        ("sampler/new.c", '#include "sampler.h"', 'hides the layer of "sampler.h"'),
        ("sampler/new.c", "#include GUARD", "hides the layer of GUARD"),
        ("sampler/new.c", "int hp_check(void);", "declares hp_check, which belongs to guard"),
        ("base/all.h", "extern int hp_armed;", "declares hp_armed, which belongs to guard"),
        ("base/all.h", "extern void (*hp_alarm)(int);", "declares hp_alarm, which belongs to guard"),
        ("guard/new.c", "int hp_sample(void);", "declares hp_sample, which belongs to sampler"),
        (
            "guard/new.c",
            "void f(void) { int hp_sample(void); }",
            "declares hp_sample, which belongs to sampler",
        ),
        ("sampler/new.h", "#define CHECK() hp_check()", "uses hp_check against the order"),
        ("sampler/new.c", "__attribute__((weak)) void check(void);", "leaves a symbol to the linker"),
        ("guard/new.c", 'const char *path = "/proc/meminfo";', 'has "/proc, which belongs in os'),
        ("walk/new.c", "#if PY_VERSION_HEX\n#endif", "has PY_VERSION_HEX, which belongs in compat"),
    ],
)
def test_a_fault_is_found(tmp_path, path, text, fault):
    assert faults_of({**SOUND, path: text}, tmp_path) == [f"{path} {fault}"]
