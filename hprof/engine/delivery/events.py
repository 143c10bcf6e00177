"""Hands the core's allocation and collection events to plugins, in batches."""

from __future__ import annotations

from collections.abc import Iterator

from hprof.dumpfile.heap_keys import address_of
from hprof.dumpfile.model import labelled
from hprof.engine.context import Context, Part
from hprof.engine.delivery.sample_tables import SampleTables, labels_of, rows, weight
from hprof.hooks.events import AllocationEvent, GCEvent, MoveEvent
from hprof.native import _core
from hprof.notice import warn_once

# In the order of hp_event_kind, and the layout of hp_event: see core/sampler/events.h.
_HOOKS = ("hprof_allocation", "hprof_free", "hprof_move", "hprof_gc_prologue", "hprof_gc_epilogue")
_ALLOCATION, _FREE, _MOVE, _PROLOGUE, _EPILOGUE = range(5)
_LAYOUT = "=6Q4IHB?I"
_EVENT_BYTES = 72
_BATCH_BYTES = 4096 * _EVENT_BYTES

_Calls = Iterator[tuple[str, dict[str, object]]]  # each is a hook and its arguments


class EventRelay(Part):
    """Every profiler has one, so it also looks after the core's tables and hooks."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.tables = SampleTables()
        self._lists_collections = False
        self._calls: _Calls = iter(())

    def collections(self) -> list[tuple[int, ...]]:
        """The latest (time_ns, generation, collected, duration_ns). The first call starts the list."""
        if not self._lists_collections:
            self._lists_collections = True
            self._settings_changed()
        return list(rows(_core.read_collections(), 4))

    def _settings_changed(self) -> None:
        implements = self._context.plugins.implements
        kinds = sum(1 << kind for kind, hook in enumerate(_HOOKS) if implements(hook))
        _core.want_events(kinds, self._lists_collections)

    def _drain(self) -> None:
        if not _core.check_hooks():
            warn_once("other tools have hooked Python's allocators too many times: nothing is sampled")
        self._deliver()  # what a hung plugin kept the last drain from
        if packed := _core.take_events():
            self._calls = self._calls_for(memoryview(packed))
            self._deliver()

    def _deliver(self) -> None:
        for hook, arguments in self._calls:
            self._context.plugins.call(hook, **arguments)

    def _calls_for(self, packed: memoryview) -> _Calls:
        for start in range(0, len(packed), _BATCH_BYTES):
            yield from self._calls_for_batch(packed[start : start + _BATCH_BYTES])

    def _calls_for_batch(self, packed: memoryview) -> _Calls:
        """A block's allocation reaches a plugin before its moves, and those before its free."""
        from struct import iter_unpack

        blocks: dict[int, list[AllocationEvent | MoveEvent]] = {_ALLOCATION: [], _MOVE: [], _FREE: []}
        stack_of, heap_of = self.tables.stack, self.tables.heap
        for row in iter_unpack(_LAYOUT, packed):
            seq, number, address, old_address, size, time_ns = row[:6]
            stack, interval, thread, interpreter, heap, kind, native, labels = row[6:]
            if heap and kind in blocks:
                address, old_address = address_of(address), address_of(old_address)
            if kind == _MOVE:
                blocks[kind].append(MoveEvent(number, seq, heap_of(heap), old_address, address, size))
            elif kind in blocks:
                where = (stack_of(stack)[0], thread, interpreter, time_ns, native)
                event = AllocationEvent(
                    number, seq, heap_of(heap), address, size, weight(size, interval), *where
                )
                blocks[kind].append(labelled(event, labels_of(labels)) if labels else event)
            else:
                yield from _hand_over(blocks)
                yield _HOOKS[kind], {"event": GCEvent(number, size, address, seq, time_ns, heap_of(heap))}
        yield from _hand_over(blocks)

    def _after_fork(self) -> None:
        self._calls = iter(())
        _core.forget_parents_events()
        self.tables.forget()  # a fork may cost the child its stacks, whose numbers are then used again

    def _close(self) -> None:
        _core.clear_sampler()


def _hand_over(blocks: dict[int, list[AllocationEvent | MoveEvent]]) -> _Calls:
    for kind, events in blocks.items():
        if events:
            yield _HOOKS[kind], {"events": tuple(events)}
            events.clear()
