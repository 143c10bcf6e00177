#!/bin/sh
set -e
command -v gdb >/dev/null || .ci/apt gdb
