#!/usr/bin/env bash
# Installs what the build and the light tests lack, and runs those tests. Arguments go to make.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh build test
make --silent test "$@"
