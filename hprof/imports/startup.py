"""Lets hprof start before the program does, and leaves the program the modules that it would have had."""

import sys

from hprof.imports import own, places


class BeforeTheProgram:
    """In this block the standard library comes first. After it, the program's own names are free again.

    Moving entries of `sys.modules` is safe only here, where the program has no threads yet.
    """

    def __enter__(self) -> None:
        own.is_uninvited = True
        self._loaded = set(sys.modules)
        self._standard = places.standard_folders()
        sys.path[:0] = self._standard

    def __exit__(self, *exception: object) -> None:
        for folder in self._standard:
            sys.path.remove(folder)
        folders = [*places.script_folder(), *places.program_folders()]
        new = frozenset(sys.modules.keys() - self._loaded - {"hprof"})
        for top in places.provided(folders, frozenset(name for name in new if "." not in name)):
            if getattr(places.find_in(folders, top), "origin", None) != places.origin_of(sys.modules[top]):
                for name in new:
                    if name.partition(".")[0] == top:
                        sys.modules[own.PRIVATE + name] = sys.modules.pop(name)
