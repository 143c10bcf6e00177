#!/usr/bin/env bash
# Installs the programs that read hprof's exports into .ci/cache.
set -euo pipefail
cd "$(dirname "$0")/../../.."
cache="$PWD/.ci/cache"
viewers="$cache/viewers"
mkdir -p "$viewers"

command -v npm >/dev/null || .ci/apt nodejs npm
command -v javac >/dev/null || .ci/apt default-jdk-headless
command -v chromium >/dev/null || .ci/apt chromium

if [ ! -x "$cache/go/bin/go" ]; then
    micromamba create -q -y -p "$cache/go" -c conda-forge go-nocgo=1.26 >/dev/null
fi
# The first use compiles pprof, which would otherwise count against a test's time.
CGO_ENABLED=0 GOCACHE="$cache/go-build" GOTOOLCHAIN=local "$cache/go/bin/go" tool -n pprof >/dev/null

if ! cmp -s tests/system/viewers/package.json "$viewers/installed.json"; then
    cp tests/system/viewers/package.json "$viewers"
    npm install --prefix "$viewers" --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null
    cp "$viewers/package.json" "$viewers/installed.json"
fi

# Takes one file out of a Debian package, whose installation would bring much more with it.
take() {
    local package=$1 pattern=$2 target="$viewers/$3"
    [ ! -f "$target" ] || return 0
    (
        unpacked=$(mktemp -d)
        trap 'rm -rf "$unpacked"' EXIT
        cd "$unpacked"
        apt-get download -qq "$package" 2>/dev/null || {
            $([ "$(id -u)" -eq 0 ] || echo sudo) apt-get update -qq
            apt-get download -qq "$package"
        }
        dpkg -x ./*.deb .
        cp "$(find . -type f -name "$pattern" -print -quit)" "$target"
    )
}
take visualvm '*jfluid-heap.jar' visualvm-heap.jar
take libdevel-nytprof-perl flamegraph.pl flamegraph.pl
.ci/apt perl
