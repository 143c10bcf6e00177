#!/usr/bin/env bash
# Installs QEMU and the cross compiler, and unpacks an arm64 Debian 12 with Python, and a kernel, into the cache.
set -euo pipefail
.ci/apt qemu-system-arm cpio xz-utils g++-aarch64-linux-gnu
source tests/system/arm/debian.sh
if [ ! -d "$cache/root" ]; then
    use_release bookworm
    unpack "$work/root" busybox-static libc6 libgcc-s1 libstdc++6 libjemalloc2 \
        python3.11-minimal libpython3.11-{minimal,stdlib,dev} libbz2-1.0 libexpat1 libffi8 liblzma5 libssl3 zlib1g
    mkdir -p "$work"/root/{dev,jobs,proc,sys,tmp,usr/local/lib/python3.11/dist-packages}
    # The guest would take many times as long, at each start. Any Python 3.11 writes the same bytecode.
    python3.11 -m compileall -q -x '/(test|lib2to3|pydoc_data)/' "$work/root/usr/lib/python3.11"
    mv "$work/root" "$cache/"
fi
bash tests/system/arm/kernel.sh 16
