#!/usr/bin/env bash
# Usage: run-tests.sh FILTER TEST...
# Runs Catch2 executables, one to a core, and ends with a count of their test cases.
# Every `statreport --json` that they read must fit the schema; if not, that counts as one more failure.
set -euo pipefail

filter=$1
shift

# Prints one executable's result, and leaves "PASSED FAILED" in TEST.count.
run_one() {
  local test=$1 started=$SECONDS status=0 passed failed
  "$test" "$filter" >"$test.log" 2>&1 </dev/null || status=$?
  if grep -q '^No tests ran' "$test.log"; then
    echo 0 0 >"$test.count"
    return
  fi
  passed=$(sed -nE 's/^All tests passed .* in ([0-9]+) test case.*/\1/p; s/^test cases:.* ([0-9]+) passed.*/\1/p' "$test.log")
  failed=$(sed -nE 's/^test cases:.* ([0-9]+) failed.*/\1/p' "$test.log")
  if ((status != 0)); then
    cat "$test.log"
    failed=${failed:-1}
  fi
  grep -o 'not checked: .*' "$test.log" | uniq
  echo "${passed:-0} ${failed:-0}" >"$test.count"
  printf '%-24s %3d ok %3d not ok %4d s\n' "${test##*/}" "${passed:-0}" "${failed:-0}" $((SECONDS - started))
}

export filter
export -f run_one
root=$(dirname "$0")/..
reports=${1%/*}/reports
rm -rf "${@/%/.count}" "$reports"
mkdir "$reports"
# shellcheck disable=SC2016  # The inner shell expands $1.
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -c 'run_one "$1"' bash
invalid=0
/usr/bin/python3 "$root/scripts/validate-reports.py" "$root/docs/statreport.schema.json" "$reports" || invalid=1
((invalid)) || rm -r "$reports"
cat "${@/%/.count}" | awk -v failed=$invalid '{ passed += $1; failed += $2 }
  END { printf "%d passed, %d failed\n", passed, failed; exit failed > 0 || passed == 0 }'
