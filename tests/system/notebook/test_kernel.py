"""The magics in Jupyter. Each analysis takes a process, so the tests of one answer share it."""

import re

import pytest

SET_UP = """\
import asyncio, json, os, signal, weakref
import hprof

class Box:
    def __init__(self, mib):
        self.data = b"x" * (mib << 20)
        ALIVE[mib] = self

ALIVE = weakref.WeakValueDictionary()

def fail(mib, error=ValueError):
    rows = Box(mib)
    raise error
"""


def items(text):
    """The paragraphs of an answer by their size in MiB, with runs of spaces made single."""
    paragraphs = (re.sub(" +", " ", each).strip() for each in text.split("\n\n"))
    return {round(float(each.split()[0])): each for each in paragraphs if re.match(r"[\d.]+ MiB is", each)}


def figure(pattern, text):
    return float(re.search(pattern.replace("#", r"([\d.]+) MiB"), text)[1])


@pytest.fixture(scope="module", autouse=True)
def loaded(kernel):
    """The class is from In[1], which ran before the extension was there."""
    kernel.run(SET_UP)
    kernel.run("%load_ext hprof")


@pytest.fixture(scope="module")
def answer(kernel):
    kernel.run("table = Box(40)\nboth = {'<b>$x$': table}  # <img src=x>\ntable")  # In[3]
    kernel.run("Box(30)  # <img src=x>")
    kernel.run("fail(20)", raises="ValueError")
    kernel.run("json.CACHE = [bytes(100_000 + n) + b'x' for n in range(168)]\nshared = json.OTHER = Box(12)")
    kernel.run(
        "chain = None\nfor n in range(100):\n    chain = [chain, Box(6) if n == 0 else None]\n"
        "chain.append(chain)\nimport gc; gc.disable()"
    )
    return kernel.run("%hprof")


def test_a_variable_comes_before_its_aliases_and_with_its_other_holders(answer):
    assert items(answer.text)[40].splitlines() == [
        "40 MiB is held by table and both",
        " kept by table (Box) → .data (bytes)",
        " table is also Out[3], _3 and __",
        " both (dict)",
        ' allocated In[1], line 6 in Box.__init__ self.data = b"x" * (mib << 20) 40 MiB',
        " called from In[3], line 1 table = Box(40)",
        " to free it del both",
        " %xdel table",
    ]


def test_results_tracebacks_and_modules_are_named(answer):
    found = items(answer.text)
    assert sorted(found) == [6, 12, 16, 20, 30, 40]
    assert "kept by Out[4] (Box) → .data (bytes)\n Out[4] is also _4 and _" in found[30]
    assert "the last traceback (ValueError) → fail() → local rows (Box)" in found[20]
    assert "kept by module json → CACHE (list)\n allocated In[6], line 1" in found[16]
    assert "kept by shared (Box)\n and by module json → OTHER (Box)" in found[12]
    assert "held by chain" in found[6]
    assert figure("The notebook holds #", answer.text) == pytest.approx(108, abs=2)


def test_the_programs_text_is_escaped(answer):
    [output] = answer.outputs
    assert output.output_type == "display_data"
    assert "&lt;img src=x&gt;" in output.data["text/html"] and "<img" not in output.data["text/html"]


def test_doing_as_it_says_frees_each_holding_and_no_other(kernel, answer):
    alive = {6, 12, 20, 30, 40}
    for mib in (40, 30, 20, 6):
        code = items(answer.text)[mib].partition("to free it")[2]
        for line in map(str.strip, code.splitlines()):
            kernel.run(line, raises="ZeroDivisionError" if line.startswith("1 / 0") else None)
        alive.remove(mib)
        assert kernel.run("print(sorted(ALIVE))").text == str(sorted(alive))


def test_a_cell_keeps_its_result_its_variables_and_await(kernel):
    kernel.run("old = Box(15)")
    cell = kernel.run(
        "%%hprof\nscratch = b'y' * (60 << 20)\nawait asyncio.sleep(0)\n"
        "del scratch, old\n\nkept = Box(10)\nlen(kept.data)"
    )
    number = cell.execution_count
    assert [output.output_type for output in cell.outputs] == ["execute_result", "display_data"]
    assert figure(r"peaked at \+#", cell.text) == pytest.approx(60, abs=2)
    assert figure("kept #", cell.text) == pytest.approx(10, abs=2)
    assert figure("freed #", cell.text) == pytest.approx(15, abs=2)
    assert re.search(rf"peak +In\[{number}\], line 2 +scratch = .* 60 MiB", cell.text)
    assert f"called from In[{number}], line 6 kept = Box(10)" in items(cell.text)[10]
    assert kernel.run(f"print(Out[{number}] == len(kept.data))").text == "True"


def test_a_cell_that_raises_is_measured_under_another_magic_too(kernel):
    cell = kernel.run("%%hprof\n%%time\nx = 1\nfail(14)", raises="ValueError")
    assert "held by the last traceback" in items(cell.text)[14]
    assert f"called from In[{cell.execution_count}], line 4 fail(14)" in items(cell.text)[14]
    assert kernel.run("import sys; print(sys.last_type.__name__)").text == "ValueError"


def test_a_cell_that_is_interrupted_is_measured(kernel):
    source = "%%hprof\n%%capture\nhalf = Box(9)\nos.kill(os.getpid(), signal.SIGINT)\nwhile True: pass"
    cell = kernel.run(source, raises="KeyboardInterrupt")
    assert "held by half" in items(cell.text)[9]
    assert f"called from In[{cell.execution_count}], line 3 half = Box(9)" in items(cell.text)[9]


def test_the_kernel_keeps_no_dump_and_loads_no_analysis(kernel, answer):
    loaded = "[name for name in sys.modules if name.startswith(('numpy', 'hprof.analysis', 'hprof.report'))]"
    assert kernel.run(f"import sys; print({loaded})").text == "[]"
    assert (
        kernel.run(
            "import glob; print([f for f in glob.glob('/proc/self/fd/*') if '.part' in os.path.realpath(f)])"
        ).text
        == "[]"
    )
    files = [file for file in (kernel.folder / "hprof-dumps").iterdir() if file.is_file()]
    assert files and not any(file.suffix == ".hpdump" or b"mib << 20" in file.read_bytes() for file in files)


def test_a_report_of_this_kernel_is_short_and_knows_its_cells(kernel):
    kernel.run("large = Box(50)")
    [output] = kernel.run("hprof.snapshot('a.hpdump')\nhprof.load('a.hpdump').report()").outputs
    for text in (output.data["text/plain"], output.data["text/html"]):
        assert "In[1], line 6 in Box.__init__" in text and "large (Box)" in text and len(text) < 12_000


def test_arguments_are_refused_and_unloading_undoes_it(kernel):
    assert "takes no arguments" in kernel.run("%hprof x = 1").text
    kernel.run("with hprof.start(): pass")
    assert kernel.run("print(hprof.current().running)").text == "True"
    kernel.run("%unload_ext hprof")
    assert kernel.run("print(hprof.current(), 'HPROF' in os.environ)").text == "None False"
    for magic in ("%hprof", "%%hprof\nx = 1"):
        assert "not found" in kernel.run(magic).text
    kernel.run("%load_ext hprof")
