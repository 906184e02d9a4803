#!/usr/bin/env bash
# Usage: aarch64.sh PRELOAD PROGRAM ARGUMENTS...
# Runs an aarch64 program under qemu-user, with the allocators from scripts/install-libcs.sh on its path.
set -euo pipefail

allocators=${LIBSTAT_LIBCS:-${XDG_CACHE_HOME:-$HOME/.cache}/libstat/libcs}/aarch64-allocators
if [[ ! -e $allocators ]]; then
  echo "$0: there is no $allocators; run scripts/install-libcs.sh" >&2
  exit 2
fi
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$allocators" -E "LD_PRELOAD=$1" "${@:2}"
