#!/usr/bin/env bash
# Runs ctest in a build folder, and ends with a count of each outcome.
#
#   scripts/run-tests.sh BUILD [CTEST_OPTION...]
set -uo pipefail

results=$(realpath "$1")/results.xml
rm -f "$results"
ctest --test-dir "$1" --parallel "$(nproc)" --progress --output-on-failure \
  --no-tests=error --output-junit "$results" "${@:2}"
status=$?

count() { grep -c "<testcase .*status=\"$1\"" "$results"; }
if [[ -f $results ]]; then
  echo "$(count run) passed, $(count fail) failed, $(count notrun) skipped"
fi
exit $status
