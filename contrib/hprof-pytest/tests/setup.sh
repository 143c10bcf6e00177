#!/usr/bin/env bash
# Puts Flask's source, which has its test suite, into .ci/cache, with the packages that the suite was written for.
set -euo pipefail
cache="$(cd "$(dirname "$0")/../../.." && pwd)/.ci/cache/flask-3.1.3"
[ ! -d "$cache/source" ] || exit 0
rm -rf "$cache"
python3 -m venv "$cache/tools"
pip=("$cache/tools/bin/pip" --quiet --disable-pip-version-check)
"${pip[@]}" install --target "$cache/site-packages" flask==3.1.3 werkzeug==3.1.5 click==8.3.1 jinja2==3.1.6 \
    itsdangerous==2.2.0 blinker==1.9.0 markupsafe==3.0.3 asgiref==3.11.0 python-dotenv==1.2.1 pytest==8.4.2
"${pip[@]}" download --no-deps --no-binary flask --dest "$cache" flask==3.1.3
tar -xzf "$cache/flask-3.1.3.tar.gz" -C "$cache"
mv "$cache/flask-3.1.3" "$cache/source"
