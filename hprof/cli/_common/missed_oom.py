"""Calls `hprof_oom` on behalf of a program that `hprof run` started, and that did not live to do it."""

from hprof.config.sources import Sources
from hprof.engine.oom.notification import deliver_missed
from hprof.engine.process.inheritance import base_folder
from hprof.hooks.setup import configure
from hprof.system.output_folder import absolute_path, own_files


def deliver_after_run(run: str, pid: int, oom_kill: bool | None) -> None:
    """In a process that has the run's variables, and no profiler.

    `oom_kill` says whether the kernel killed `pid` for memory, or is None if nobody knows. The plugins that
    implement `hprof_oom` are started for the call, and stopped after it.
    """
    sources = Sources.from_environment()
    plugins, config = configure(sources)
    folder = absolute_path(base_folder(), config["output_dir"])
    if not plugins.implements("hprof_oom") or not config.get("oom.enabled"):
        return
    if not any(file.name.is_recorder or file.name.is_out_of_memory for file in own_files(folder)):
        return
    from hprof.engine.lifecycle import Engine
    from hprof.engine.profiler import start_engine

    others = [
        each.name for each in plugins.states() if each.state != "active" or "hprof_oom" not in each.hooks
    ]
    engine = Engine(sources.with_settings({"plugins.disable": others}))
    with start_engine(engine), engine.lock.hold():
        deliver_missed(engine.plugins, folder, (run, pid, oom_kill))
