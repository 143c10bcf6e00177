#!/usr/bin/env bash
# Installs Prometheus, promtool and Go into .ci/cache.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../../.." && pwd)/.ci/cache"
[ -x "$cache/prometheus/bin/prometheus" ] || micromamba create -q -y -p "$cache/prometheus" -c conda-forge prometheus
[ -x "$cache/go/bin/go" ] || micromamba create -q -y -p "$cache/go" -c conda-forge go-nocgo=1.26
# conda-forge's Prometheus has no promtool. Debian's is only unpacked, since installing it would start a server.
if [ ! -x "$cache/promtool/usr/bin/promtool" ]; then
    mkdir -p "$cache/promtool"
    (
        cd "$cache/promtool"
        apt-get download -qq prometheus || { $([ "$(id -u)" -eq 0 ] || echo sudo) apt-get update -qq && apt-get download -qq prometheus; }
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool
        rm prometheus_*.deb
    )
fi
# The first use compiles pprof, which would otherwise count against a test's time.
CGO_ENABLED=0 GOCACHE="$cache/go-build" GOTOOLCHAIN=local "$cache/go/bin/go" tool -n pprof >/dev/null
