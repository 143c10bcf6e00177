#!/usr/bin/env bash
# Installs Prometheus and Go into .ci/cache.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../../.." && pwd)/.ci/cache"
[ -x "$cache/prometheus/bin/prometheus" ] || micromamba create -q -y -p "$cache/prometheus" -c conda-forge prometheus
[ -x "$cache/go/bin/go" ] || micromamba create -q -y -p "$cache/go" -c conda-forge go-nocgo=1.26
# The first use compiles pprof, which would otherwise count against a test's time.
CGO_ENABLED=0 GOCACHE="$cache/go-build" GOTOOLCHAIN=local "$cache/go/bin/go" tool -n pprof >/dev/null
