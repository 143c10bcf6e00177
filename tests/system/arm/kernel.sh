#!/usr/bin/env bash
# Puts an arm64 kernel into the cache. The argument is the size of its pages in KiB: 4, 16 or 64.
set -euo pipefail
source tests/system/arm/debian.sh
[ ! -d "$cache/kernel-$1" ] || exit 0
mkdir -p "$work/kernel/modules"

# from_debian RELEASE METAPACKAGE. The modules that mount the host's folders are numbered in the order of loading.
from_debian() {
    local number=10 module file
    use_release "$1"
    unpack "$work/all" "$(apt-cache "${apt_options[@]}" depends "$2" | awk '/Depends: linux-image/ { print $2 }')"
    mv "$work"/all/boot/vmlinuz-* "$work/kernel/image"
    for module in virtio_mmio netfs fscache 9pnet 9pnet_virtio 9p; do
        file=$(find "$work/all" -name "$module.ko*")
        [ -z "$file" ] || xz -dcf "$file" > "$work/kernel/modules/$number-$module.ko"
        number=$((number + 1))
    done
}

# Debian has no kernel with 64 KiB pages. A small one takes some minutes to build.
from_source() {
    .ci/apt bc bison flex make
    use_release bookworm
    unpack "$work/all" linux-source-6.1
    tar -C "$work" -xf "$work/all/usr/src/linux-source-6.1.tar.xz"
    local make=(make -s -C "$work/linux-source-6.1" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    "${make[@]}" KCONFIG_ALLCONFIG="$PWD/tests/system/arm/kernel.config" allnoconfig
    if grep ^CONFIG tests/system/arm/kernel.config | grep -vxFf "$work/linux-source-6.1/.config" >&2; then
        echo "these options lack one that they depend on" >&2
        exit 1
    fi
    "${make[@]}" -j "$(nproc)" Image
    mv "$work/linux-source-6.1/arch/arm64/boot/Image" "$work/kernel/image"
}

case $1 in
4) from_debian bookworm linux-image-arm64 ;;
16) from_debian trixie linux-image-arm64-16k ;;
64) from_source ;;
esac
mv "$work/kernel" "$cache/kernel-$1"
