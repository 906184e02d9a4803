#!/usr/bin/env bash
# Usage: man-page.sh STATREPORT
# Prints the manual page, with each command's options taken from its own --help.
set -euo pipefail
statreport=$1
here=$(dirname "$0")
# shellcheck source=scripts/packaging/completion.bash
source "$here/completion.bash"

help_section() {
  printf '.SS "%s"\n.nf\n' "statreport${1:+ $1}"
  "$statreport" "$@" --help | sed -e 's/\\/\\e/g; s/-/\\-/g; s/`/\\(ga/g' -e "s/'/\\\\(aq/g" -e 's/^\./\\\&./'
  echo .fi
}

version=$("$statreport" --version)
sed "s/@VERSION@/${version##* }/; /^@COMMANDS@/,\$d" "$here/statreport.1.in"
help_section
for command in $(_statreport_commands "$statreport"); do help_section "$command"; done
sed '1,/^@COMMANDS@/d' "$here/statreport.1.in"
