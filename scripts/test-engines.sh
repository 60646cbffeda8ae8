#!/usr/bin/env bash
# Tests the plug-ins, each in its engine's environment from `setup.sh --engines`.
#
#   scripts/test-engines.sh BUILD [PYTEST_OPTION...]
set -uo pipefail

build=$(realpath "$1")
options=("${@:2}")
cd "$(dirname "$0")/.."
export QGEMM_LIBRARY=$build/lib/libqgemm.so
QGEMM_GOLDEN_DIR=$(sed -n 's/^QGEMM_GOLDEN_DIR:[A-Z]*=//p' "$build/CMakeCache.txt")
export QGEMM_GOLDEN_DIR
# Without cached bytecode, each rank would spend longer importing its engine than testing it.
export PYTHONPYCACHEPREFIX=$build/pycache PYTHONDONTWRITEBYTECODE=

# run ENGINE FOLDER. A folder has its own process, since each sets its engine up differently.
run() {
  local log=$build/engines-$2.log status
  ".toolchain/engines/$1/bin/python" -m pytest "test/engines/$2" -q -rfEs --disable-warnings \
    -p no:cacheprovider "${options[@]}" >"$log" 2>&1
  status=$?
  echo "test/engines/$2:"
  cat "$log"
  # With 5, the options chose none of this folder's tests.
  ((status == 0 || status == 5))
}

# The tensors are tiny, so a core for each engine beats several for one.
OMP_NUM_THREADS=1 run sglang sglang &
sglang=$!
failed=0
OMP_NUM_THREADS=1 run vllm vllm || failed=1
wait $sglang || failed=1
run vllm card || failed=1
exit $failed
