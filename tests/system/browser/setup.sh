#!/usr/bin/env bash
set -euo pipefail
command -v chromium >/dev/null || .ci/apt chromium
