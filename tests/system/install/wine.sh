#!/usr/bin/env bash
# Installs Wine and a compiler for Windows, and puts conda-forge's Python for Windows into the cache.
set -euo pipefail
.ci/apt wine wine64 gcc-mingw-w64-x86-64-win32
prefix=$PWD/.ci/cache/windows
[ -f "$prefix/python.exe" ] ||
    micromamba create -q -y --no-pyc --platform win-64 -p "$prefix" -c conda-forge python=3.11 >/dev/null
