#!/usr/bin/env bash
# Installs QEMU, and unpacks a guest kernel into the cache.
set -euo pipefail
.ci/apt qemu-system-x86 e2fsprogs
export MEMCAGE_CACHE=${MEMCAGE_CACHE:-$PWD/.ci/cache/memcage}
if [ ! -f "$MEMCAGE_CACHE/vmlinux" ]; then
    apt-cache show linux-image-amd64 >/dev/null 2>&1 || $([ "$(id -u)" -eq 0 ] || echo sudo) apt-get update -qq
    python3 tests/system/cage/memcage --setup
fi
