#!/usr/bin/env bash
# Installs the oldest and the newest patch releases that conda-forge has. 3.14.4 has a layout all its own.
set -euo pipefail

install() {
    local prefix="$PWD/.ci/cache/patches/$1"
    [ -x "$prefix/bin/python" ] || micromamba create -q -y --no-pyc -p "$prefix" -c conda-forge "$2" >/dev/null
}

install 3.12.0 'python=3.12.0'
install 3.12 'python=3.12'
install 3.13.0 'python=3.13.0=*_cp313'
install 3.13 'python=3.13.*=*_cp313'
install 3.14.0 'python=3.14.0=*_cp314'
install 3.14.4 'python=3.14.4=*_cp314'
install 3.14 'python=3.14.*=*_cp314'
