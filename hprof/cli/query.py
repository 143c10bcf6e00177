"""`hprof query`"""

import os
import sys
from contextlib import ExitStack, suppress

import click

from hprof.cli._common.arguments import a_pid, path_and_question
from hprof.cli._common.my_code import my_code_option, unknown_names
from hprof.cli._common.progress import progress_bar
from hprof.errors import Error
from hprof.notice import warn


@click.command("query")
@click.argument("words", nargs=-1, metavar="[PATH] SQL")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: a list with a map for each row.")
@click.option("--pid", type=a_pid, metavar="PID", help="Ask about this process of a folder.")
@my_code_option
def command(words: tuple[str, ...], as_json: bool, pid: int | None) -> None:
    """Answer a question about a dump, in DuckDB's SQL.

    PATH is a dump, a recorder file or a folder (hprof-dumps by default). The tables are objects, refs, types,
    samples and sites. "DESCRIBE objects" lists the columns of one. With - as SQL, it is read from stdin.
    """
    from hprof.analysis.account.file_analysis import FileAnalysis
    from hprof.analysis.queries.sql.database import answer
    from hprof.analysis.queries.sql.tables import Tables
    from hprof.analysis.storage.stamp import stamp_of
    from hprof.report.answers.query_rows import json_lines, text_lines

    path, sql = path_and_question(words, "SQL")
    sql = sys.stdin.read() if sql == "-" and sys.stdin else sql
    path, bar = _file_in(path, pid), ExitStack()

    def analyse() -> FileAnalysis:
        progress = bar.enter_context(progress_bar())
        analysis = FileAnalysis.of_file(path, progress)
        for sentence in unknown_names(analysis.user_code.named, path):
            warn(sentence)
        return analysis

    tables = Tables(analyse, stamp_of(path))
    with bar, answer(sql, tables.column) as found:
        is_complete = tables.is_complete()
        bar.close()
        if not is_complete:
            warn(f"{path} was cut short, so the tables have only what was written")
        sys.stdout.writelines(f"{line}\n" for line in (json_lines if as_json else text_lines)(found))
    sys.stdout.flush()
    with suppress(MemoryError, Error):
        tables.fill_index()


def _file_in(path: str, pid: int | None) -> str:
    """Of a folder, the file that its report is about."""
    from hprof.analysis.account.folder import read_folder

    if not os.path.isdir(path):
        if pid:
            raise Error(f"--pid chooses among the processes of a folder, and {path} is not one")
        return path
    leader = read_folder(path, [pid] if pid else []).leader
    return (leader.dump or leader.last).path
