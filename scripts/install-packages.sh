#!/usr/bin/env bash
# Usage: install-packages.sh GROUP...
# Installs what is missing from those groups of packages.txt, through sudo unless run as root.
set -euo pipefail

list=$(dirname "$0")/packages.txt

# Newer releases add t64 to the names of some libraries.
is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$1" "$1t64" 2>/dev/null) == *[ih]i* ]]
}

missing=()
for group in "$@"; do
  entries=$(sed -n "s/^$group  *//p" "$list")
  if [[ -z $entries ]]; then
    echo "$0: $list has no group '$group'" >&2
    exit 2
  fi
  for entry in $entries; do
    if [[ $entry == *=* ]] && command -v "${entry#*=}" >/dev/null; then continue; fi
    is_installed "${entry%=*}" || missing+=("${entry%=*}")
  done
done
((${#missing[@]} > 0)) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "$0: this is not Debian or Ubuntu; install your system's equivalents of ${missing[*]}, then run make" >&2
  exit 2
fi
as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing ${missing[*]}"
# One unreachable third-party source fails the update, but need not stop the install.
"${as_root[@]}" apt-get update -qq || true
# Without --no-remove, apt settles a conflict by removing the package that the user had.
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --no-remove --no-install-recommends "${missing[@]}"
