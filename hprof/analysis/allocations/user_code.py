"""Tells the user's own code from libraries, and picks the line of a stack that is worth showing."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePosixPath
from weakref import WeakKeyDictionary

from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.whose.application import Weighed, application_of
from hprof.analysis.allocations.whose.named import Named, names_for
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame
from hprof.system.places import IMPORTER, Places, is_within

_MOST_STACKS = 300
# A line that takes so much while its library is imported is shown, in place of the user's `import`.
_LEAST_IMPORTED_BYTES = 8 << 20

_stacks_of: WeakKeyDictionary[Contents, Weighed] = WeakKeyDictionary()  # each view has its own UserCode


class UserCode:
    """Knows which files, modules and frames of one process are the user's own.

    `stacks` stand in for the sites of a file, where there is none.
    """

    def __init__(self, contents: Contents, stacks: Weighed | None = None) -> None:
        self._contents, self._given_stacks = contents, stacks
        self._process = contents.record("process")
        self.names = names_for(self._process)
        self._places = Places(self._process)
        self._known: dict[str, bool] = {}
        self._module_files: dict[str, str] = {}

    @property
    def main_name(self) -> str:
        """What its author calls the module `__main__`."""
        program: str = self._process.get("program", "")
        return PurePosixPath(program).stem if program.endswith(".py") else "__main__"

    @cached_property
    def named(self) -> Named:
        """If any of the names matches, they and the script are all the user's code."""
        texts = chain.from_iterable(self._contents.table(table)["text"] for table in ("symbols", "names"))
        in_stacks = (frame.file for stack, _ in self._given_stacks or () for frame in stack)
        files = (text for text in chain(texts, in_stacks) if text.endswith((".py", ".so")))
        return Named(self.names, self._places, files)

    def add_module(self, module: str, file: str) -> None:
        if file:
            self._module_files[module] = file

    def is_user_file(self, file: str) -> bool:
        if file not in self._known:
            if self.names and self.named.matched:
                is_script = self._places.is_main(file) and self._places.of(file).kind == "project"
                self._known[file] = is_script or self.named.has(file)
            else:
                self._known[file] = self._seems_the_users(file)
        return self._known[file]

    def _seems_the_users(self, file: str) -> bool:
        kind, module = self._places.of(file)
        return kind == "project" or (kind == "installed" and is_within(module, self._application))

    def is_user(self, frame: Frame) -> bool:
        return not frame.native and bool(frame.file) and self.is_user_file(frame.file)

    def is_user_module(self, name: str) -> bool:
        """If its file is not known, then whether some stack has a file of the user's from that package."""
        package = name.partition(".")[0]
        if package in ("__main__", "__mp_main__"):
            return not self._process.get("application", {}).get("launcher")
        if name in self._module_files:
            return self.is_user_file(self._module_files[name])
        if is_within(name, self.named.matched if self.names and self.named.matched else self._application):
            return True
        return package not in sys.stdlib_module_names and package in self._user_packages

    def location(self, stack: Sequence[Frame]) -> Frame | None:
        """The innermost frame of the user's, or of a large import; else installed; else in Python; or any."""
        python = [frame for frame in stack if not frame.native]
        for frame in python:
            if self.is_user(frame) or (frame.function == "<module>" and frame in self._large_imports):
                return frame
        unnamed = (frame for frame in python if self._seems_the_users(frame.file))
        installed = (frame for frame in python if self._places.of(frame.file).kind == "installed")
        return next(chain(unnamed, installed, python, stack), None)

    def is_library_import(self, stack: Sequence[Frame]) -> bool:
        """Whether the stack is of a library setting itself up."""
        for frame in stack:
            if frame.file.startswith(IMPORTER):
                return True
            if self.is_user(frame):
                return False
        return False

    def is_callback(self, stack: Sequence[Frame]) -> bool:
        """Whether the user's code had a library call it back: a request handler or a task, say."""
        layers = "".join(
            "i" if frame.file.startswith(IMPORTER) else "u" if self.is_user(frame) else "l"
            for frame in stack
            if not frame.native and frame.file != "<frozen runpy>"
        )
        return "i" not in layers and re.search("ul{3}", layers) is not None

    @cached_property
    def _user_packages(self) -> set[str]:
        texts = self._contents.table("symbols")["text"]
        files = (text for text in texts if text.endswith(".py") and self.is_user_file(text))
        files = (file for file in files if self._places.of(file).kind == "project")
        return {part for file in files for part in file.removesuffix(".py").split("/")}

    @cached_property
    def _stacks(self) -> Weighed:
        if self._given_stacks is not None:
            return self._given_stacks
        if self._contents not in _stacks_of:
            sites = Profile(self._contents).live_sites(_MOST_STACKS)
            _stacks_of[self._contents] = [(site.stack, site.live_bytes) for site in sites]
        return _stacks_of[self._contents]

    @cached_property
    def _application(self) -> set[str]:
        return application_of(self._process, self._places, lambda: self._stacks)

    @cached_property
    def _large_imports(self) -> set[Frame]:
        """Lines at the top level of installed modules that took much themselves, and not by an `import`."""
        taken: Counter[Frame] = Counter()
        for stack, weight in self._stacks:
            for frame, caller in pairwise(frame for frame in stack if not frame.native):
                if frame.file.startswith(IMPORTER) or self.is_user(frame):
                    break
                if caller.file.startswith(IMPORTER) and self._places.of(frame.file).kind == "installed":
                    taken[frame] += weight
                    break
        return {frame for frame, weight in taken.items() if weight >= _LEAST_IMPORTED_BYTES}
