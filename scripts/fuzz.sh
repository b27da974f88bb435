#!/bin/sh
# Usage: fuzz.sh SECONDS
# Runs each fuzzer that `make fuzz` built. Its corpus grows from run to run in build/fuzz/corpus/,
# and an input that fails is kept in build/fuzz/findings/.
set -eu
cd "$(dirname "$0")/.."
mkdir -p build/fuzz/findings
failed=0
for source in tests/fuzz/fuzz_*.c; do
    name=$(basename "$source" .c)
    log=build/fuzz/$name.log
    mkdir -p "build/fuzz/corpus/$name"
    if "build/fuzz/tests/$name" -max_total_time="$1" -timeout=20 \
        -artifact_prefix="build/fuzz/findings/$name-" "build/fuzz/corpus/$name" >"$log" 2>&1; then
        echo "$name: $(tail -n 1 "$log")"
    else
        tail -n 60 "$log"
        echo "$name: FAILED; see $log"
        failed=1
    fi
done
exit $failed
