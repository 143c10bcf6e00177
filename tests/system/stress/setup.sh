#!/usr/bin/env bash
set -euo pipefail
.ci/apt libjemalloc2
