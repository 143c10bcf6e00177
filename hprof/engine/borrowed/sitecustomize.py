"""Starts hprof in an environment that does not have it. `hprof run` puts this folder on PYTHONPATH.

Every Python that the program starts reads this file, so it keeps to syntax that all versions have.
"""

import os
import sys

folder = os.path.dirname(__file__)
package = os.path.dirname(os.path.dirname(folder))
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)

if os.environ.get("HPROF", "").strip(" \"'").lower() not in ("", "0", "false", "no", "off") and (
    "hprof" not in sys.modules  # else this environment has its own, which has started
):
    suffixes = sys.modules["_imp"].extension_suffixes() if "_imp" in sys.modules else []
    if any(os.path.exists(os.path.join(package, "native", "_core" + suffix)) for suffix in suffixes):
        from _frozen_importlib import module_from_spec
        from _frozen_importlib_external import SourceFileLoader, spec_from_file_location

        loader = SourceFileLoader("hprof", os.path.join(package, "__init__.py"))
        spec = spec_from_file_location("hprof", loader.path, loader=loader)
        assert spec
        sys.modules["hprof"] = module_from_spec(spec)
        loader.exec_module(sys.modules["hprof"])
        __import__("hprof.engine.autostart", fromlist=["_"]).start_borrowed()
    elif sys.stderr:
        sys.stderr.write(
            "hprof: " + sys.executable + " runs without hprof, which was installed for another version "
            "of Python; install hprof for that one too\n"
        )

# The environment's own module of this name takes our place. If there is none, `site` ignores the error.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
