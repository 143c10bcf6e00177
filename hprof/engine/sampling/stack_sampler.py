"""Samples the stack and state of every Python thread, at an interval or on request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hprof.config.option import Option
from hprof.engine.context import Context, Part
from hprof.engine.delivery.events import EventRelay
from hprof.engine.own_code import own_code
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.dumpfile.model import Sample

# What the core can take.
_INTERVAL = Option("interval", "duration", None, minimum="1ms", maximum="1h")
_DEPTH = Option("depth", "int", None, minimum=1, maximum=255)


class StackSampler(Part):
    """`profiler.stack_sampler`. Its samples are among `profiler.sampler.samples()`, with the kind "stack"."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._running = False
        self._interval, self._depth = 0.01, 255
        self._calls = _calling_opcodes()
        _core.set_up_stack_sampling(self._depth, self._calls)

    @property
    def running(self) -> bool:
        return self._running

    def start(self, interval: float | str | None = None, *, depth: int | None = None) -> None:
        """Sample every `interval` seconds, or change how it is done. What is left out stays as it was."""
        with own_code:
            self._context.require_running()
            interval = self._interval if interval is None else _INTERVAL.parse(interval)
            depth = self._depth if depth is None else int(_DEPTH.parse(depth))
            self._interval, self._depth, self._running = interval, depth, True
            _core.set_up_stack_sampling(depth, self._calls)
            _core.sample_stacks_every(round(interval * 1e9))

    def stop(self) -> None:
        """Take no more samples. Those that were taken stay."""
        self._running = False
        _core.sample_stacks_every(0)

    def sample(self) -> list[Sample]:
        """Take one sample of each thread now, also while stopped, and return them."""
        with own_code:
            self._context.require_running()
            first_ns, last_ns = _core.sample_stacks()
            found = self._context.part(EventRelay).tables.samples(first_ns, last_ns + 1)
            return [sample for sample in found if sample.kind == "stack"]

    def _close(self) -> None:
        self.stop()


def _calling_opcodes() -> bytes:
    """A call to Python code leaves its frame at once, so a frame that is seen at one of these is in C."""
    import dis

    opcodes: dict[str, int] = getattr(dis, "_all_opmap", dis.opmap)  # with the specialized ones
    return bytes(
        number
        for name, number in opcodes.items()
        if number < 256
        and name.removeprefix("INSTRUMENTED_").startswith(("CALL", "PRECALL"))
        and not name.startswith(("CALL_PY", "CALL_KW_PY", "CALL_EX_PY", "PRECALL_PY"))
        and not any(word in name for word in ("BOUND_METHOD", "ALLOC_AND_ENTER", "INTRINSIC"))
    )
