pytest_plugins = ["hprof.testing"]


def test_names_the_line_in_a_program(hprof_tester):
    done = hprof_tester.run("small = bytes(9 << 20)\nbig = bytes(40 << 20)")
    [line] = [line for line in done.stderr.splitlines() if line.startswith("bigalloc:")]
    assert line.startswith("bigalloc: 40 MiB at ") and line.endswith("program.py:2")


def test_follows_the_config(hprof_tester, capsys):
    profiler = hprof_tester.start(settings={"bigalloc.threshold": "1GiB"})
    bytes(20 << 20)
    profiler.configure({"bigalloc.threshold": "10MiB"})
    bytes(30 << 20)
    profiler.flush()
    assert [line.split(" at ")[0] for line in capsys.readouterr().err.splitlines()] == ["bigalloc: 30 MiB"]
