"""A copying collector, after Cheney, that reports to hprof. Run it to see a leak in its heap."""

from collections.abc import Iterator, Sequence

import hprof

_WORD = 8
_SHAPE, _WORDS, _HEADER = 0, 1, 2  # an object's words: its shape, its length, its fields, then its data
_FORWARDED = -1  # as a shape: the next word is the new address
NULL = -1


class Semispace:
    """An address is a byte offset. `new` may collect, so only `roots` and fields stay valid across it."""

    def __init__(self, name: str, capacity: int) -> None:
        self.roots: dict[str, int] = {}
        self._half = capacity // _WORD * _WORD
        self._memory = memoryview(bytearray(2 * self._half)).cast("q")
        self._start = self._top = self._count = 0
        self._shapes: list[tuple[str, tuple[str, ...]]] = []
        self._heap = hprof.Heap(name, self._graph)

    def new(self, type_name: str, data_bytes: int = 0, **fields: int) -> int:
        """Make an object with these fields and zeroed data, or raise MemoryError."""
        size = (_HEADER + len(fields) + -(-data_bytes // _WORD)) * _WORD
        targets = list(fields.values())
        if self._used + size > self._half:
            targets = self.collect(targets)
        if self._used + size > self._half:
            self._heap.out_of_memory(size, self._used, self._half)
            raise MemoryError(f"{size} bytes do not fit")
        if (shape := (type_name, tuple(fields))) not in self._shapes:
            self._shapes.append(shape)
        address = self._top
        self._words(address, size)[:] = memoryview(bytes(size)).cast("q")
        for index, value in enumerate((self._shapes.index(shape), size // _WORD, *targets)):
            self._memory[address // _WORD + index] = value
        self._top += size
        self._count += 1
        self._heap.allocate(address, size)
        return address

    def get(self, address: int, field: str) -> int:
        return self._memory[self._slots(address)[field]]

    def set(self, address: int, field: str, target: int) -> None:
        self._memory[self._slots(address)[field]] = target

    def collect(self, also_live: Sequence[int] = ()) -> list[int]:
        """Copy what is reachable to the other half. Returns the new addresses of `also_live`."""
        self._heap.collection_began()
        old_start, old_count = self._start, self._count
        self._start = self._top = self._half - old_start
        self._count = 0
        self.roots.update({name: self._copy(address) for name, address in self.roots.items()})
        moved = [self._copy(address) for address in also_live]
        for address in self._addresses():
            for slot in self._slots(address).values():
                self._memory[slot] = self._copy(self._memory[slot])
        self._heap.free_range(old_start, old_start + self._half)
        self._heap.collection_ended(old_count - self._count)
        return moved

    def close(self) -> None:
        self._heap.close()

    @property
    def _used(self) -> int:
        return self._top - self._start

    def _words(self, address: int, size: int) -> memoryview:
        return self._memory[address // _WORD : (address + size) // _WORD]

    def _size(self, address: int) -> int:
        return self._memory[address // _WORD + _WORDS] * _WORD

    def _shape(self, address: int) -> tuple[str, tuple[str, ...]]:
        return self._shapes[self._memory[address // _WORD + _SHAPE]]

    def _slots(self, address: int) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self._shape(address)[1], address // _WORD + _HEADER)}

    def _addresses(self) -> Iterator[int]:
        """Also those that are added meanwhile, which is Cheney's queue."""
        address = self._start
        while address < self._top:
            yield address
            address += self._size(address)

    def _copy(self, address: int) -> int:
        if address == NULL:
            return NULL
        header = self._words(address, _HEADER * _WORD)
        if header[_SHAPE] != _FORWARDED:
            size = self._size(address)
            self._words(self._top, size)[:] = self._words(address, size)
            self._heap.move(address, self._top)
            header[_SHAPE], header[_WORDS] = _FORWARDED, self._top
            self._top += size
            self._count += 1
        return header[_WORDS]

    def _graph(self) -> tuple[dict[str, int], Iterator[tuple[int, str, int, dict[str, int]]]]:
        def edges(address: int) -> dict[str, int]:
            return _without_nulls({name: self._memory[slot] for name, slot in self._slots(address).items()})

        objects = ((each, self._shape(each)[0], self._size(each), edges(each)) for each in self._addresses())
        return _without_nulls(self.roots), objects


def _without_nulls(targets: dict[str, int]) -> dict[str, int]:
    return {name: target for name, target in targets.items() if target != NULL}


def _remember(vm: Semispace, reply: int) -> None:
    vm.roots["history"] = vm.new("Entry", 4000, reply=reply, next=vm.roots.get("history", NULL))


def _serve_until_full() -> None:
    vm = Semispace("vm", 24 << 20)
    while True:
        vm.new("Request", 8000)
        _remember(vm, vm.new("Reply", 200))


if __name__ == "__main__":
    _serve_until_full()
