"""The live view. Text from the program reaches a widget only through `_text`, so it is never markup."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.screen import Screen
from textual.widgets import DataTable, Footer, ProgressBar, Sparkline, Static

from hprof.analysis.allocations.whose.named import names_for
from hprof.cli._remote.connection import Remote
from hprof.cli._remote.snapshots import take_snapshot
from hprof.cli._top.figures import Figures
from hprof.cli._top.watch import Watch
from hprof.errors import Error
from hprof.report.formatting import printable
from hprof.report.source import Sources

_REFRESH_SECONDS = 0.5
_MOST_LINES = 100


def _text(words: str, style: str = "") -> Text:
    return Text("\n".join(map(printable, words.split("\n"))), style)


class Call(Message):
    """Has the app's own thread call a function."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        super().__init__()
        self.function, self.arguments = function, arguments


class Suspects(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss", "Back")]

    def __init__(self, words: str) -> None:
        super().__init__()
        self._words = words

    def compose(self) -> ComposeResult:
        yield VerticalScroll(Static(_text(self._words), id="suspects"))
        yield Footer()


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        ("s", "snapshot", "Snapshot"),
        ("o", "order", "Order by growth / size"),
        ("q,ctrl+c", "quit", "Quit"),
    ]
    CSS = """
    Screen { padding: 0 1; }
    #share, #share Bar { width: 1fr; }
    #history { height: 3; margin-bottom: 1; }
    #lines { height: 1fr; margin-top: 1; }
    #notice { color: $warning; }
    """

    def __init__(self, pid: int) -> None:
        super().__init__()
        self.dumps: list[str] = []
        self._pid, self._my_code = pid, names_for({})
        self._has_changed = threading.Event()
        self._watch = Watch(pid, self._has_changed.set)
        self._shown: Figures | None = None
        self._sources: Sources | None = None
        self._by_growth = True
        self._is_snapping = False
        self._parts = {name: Static(id=name) for name in ("memory", "collections", "notice")}
        self._share = ProgressBar(id="share", show_eta=False)
        self._history = Sparkline(id="history")
        self._lines: DataTable[Text] = DataTable(id="lines", cursor_type="row")

    def compose(self) -> ComposeResult:
        memory, collections, notice = self._parts.values()
        yield from (memory, self._share, self._history, collections, self._lines, notice, Footer())

    def on_mount(self) -> None:
        self._say(f"Asking process {self._pid}…")
        self._watch.start()
        self.set_interval(_REFRESH_SECONDS, self._refresh)

    def on_unmount(self) -> None:
        self._watch.stop()

    def on_call(self, call: Call) -> None:
        call.function(*call.arguments)

    def action_order(self) -> None:
        self._by_growth = not self._by_growth
        if self._shown:
            self._show_lines(self._shown)

    def action_snapshot(self) -> None:
        if not self._is_snapping:
            self._is_snapping = True
            pid = self._shown.leader.member.pid if self._shown else self._pid
            self._say(f"Taking a snapshot of process {pid}…")
            # A daemon, since a process that is stopped may never answer, and q must still work.
            threading.Thread(target=self._snapshot, args=[pid], daemon=True).start()

    def _post(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the app has closed
            self.post_message(Call(function, *arguments))

    def _snapshot(self, pid: int) -> None:
        """Another process reads the dump, so the view stays live and does not keep that memory."""
        try:
            process = Remote(pid, lambda reason: self._post(self._say, f"Waiting for {reason}"))
            self.dumps.append(path := take_snapshot(process))
            self._post(self._say, f"Reading {path}…")
            command = [sys.executable, "-P", "-m", "hprof.cli._top.suspects", path, *self._my_code]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if done.returncode:
                raise Error(done.stderr.decode(errors="replace").strip() or f"{path} could not be read")
            words = done.stdout.decode()
        except (Error, OSError) as error:
            words = f"No snapshot: {error}"
        self._post(self._show_suspects, words)

    def _say(self, words: str) -> None:
        self._parts["notice"].update(_text(words))

    def _show_suspects(self, words: str) -> None:
        self._is_snapping = False
        self._has_changed.set()
        (self.switch_screen if isinstance(self.screen, Suspects) else self.push_screen)(Suspects(words))

    def _refresh(self) -> None:
        if not self._has_changed.is_set():
            return
        self._has_changed.clear()
        seen = self._watch.seen()
        notices = [f"Asking process {self._pid}…"]
        if any(each.has_answered or each.trouble for each in seen):
            self._shown = Figures(seen)
            self._show(self._shown)
            notices = self._shown.notices
        if self._watch.ending:
            notices = [f"{self._watch.ending}. This is the last that was seen of it."]
        if not self._is_snapping:
            self._say("\n".join(notices))

    def _show(self, shown: Figures) -> None:
        facts = shown.leader.standing.facts
        table = shown.processes(max(self.size.height // 4, 4), with_limits=False) if shown.is_service else []
        words = _text("\n".join([*table, *[""] * shown.is_service, *shown.memory]))
        self._parts["memory"].update(Text.assemble(_text(shown.title, "bold"), "\n", words))
        self._share.display = bool(facts.get("limit_bytes"))
        self._share.update(total=facts.get("limit_bytes"), progress=facts.get("used_bytes", 0))
        # The scale starts at the lowest value, so a first column of zero keeps small changes small.
        sizes, width = shown.leader.resident_bytes or (0,), max(self._history.size.width - 1, 1)
        self._history.data = [0, *(sizes[column * len(sizes) // width] for column in range(width))]
        self._parts["collections"].update(_text(shown.collections))
        self._show_lines(shown)

    def _show_lines(self, shown: Figures) -> None:
        if self._sources is None and shown.leader.standing.lines:
            self._sources = shown.sources()
        table, row, scrolled = self._lines, self._lines.cursor_row, self._lines.scroll_offset
        table.clear(columns=True)
        table.add_column("Growth ▼" if self._by_growth else "Growth", width=14)
        table.add_column("Seen for", width=18 if shown.is_service else 8)
        table.add_column("Live" if self._by_growth else "Live ▼", width=9)
        table.add_column("Allocated by")
        for growth, span, live, place in shown.lines(
            self._by_growth, _MOST_LINES, self._sources or shown.sources()
        ):
            style = "bold" if growth.startswith("+") else "dim"
            table.add_row(_text(growth.rjust(14), style), _text(span), _text(live.rjust(9)), _text(place))
        table.move_cursor(row=row, scroll=False)
        table.call_after_refresh(table.scroll_to, *scrolled, animate=False)
