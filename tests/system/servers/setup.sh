#!/usr/bin/env bash
# Redis is Celery's broker. Debian's package would start it as a service, so this is conda-forge's.
set -euo pipefail
[ -x .ci/cache/redis/bin/redis-server ] || micromamba create -q -y -p "$PWD/.ci/cache/redis" -c conda-forge redis-server >/dev/null
