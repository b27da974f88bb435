#!/bin/sh
# Usage: fuzz.sh SECONDS PROGRAMS WORK [fuzz_NAME...]
# Runs each fuzzer in the folder PROGRAMS, one at a time, until that build of it has had SECONDS of
# processor time. A run that is interrupted goes on where it stopped. In WORK, corpus/ grows from
# run to run, findings/ keeps each input that failed, and results.txt gets a line for each run.
set -eu
seconds=$1 programs=$2 work=$3
shift 3
[ $# -gt 0 ] || set -- $(cd "$programs" && ls -d fuzz_*)
mkdir -p "$work/findings" "$work/logs"
"$programs/write_seeds" "$work/corpus"
build/venv/bin/python tests/python/fuzz_seeds.py "$work/corpus"
# Short stacks and a short quarantine save time. A finding, run again, has full stacks.
export ASAN_OPTIONS=${ASAN_OPTIONS:-malloc_context_size=2:quarantine_size_mb=16}
results=$work/results.txt
touch "$results"
tick=$(getconf CLK_TCK)
patience=20 # Seconds for one input.

# Fails once the process has ended.
seconds_used() {
    awk -v tick="$tick" '{ if ($3 == "Z") exit 1; print int(($14 + $15) / tick) }' \
        "/proc/$1/stat" 2>/dev/null
}

# Asks the fuzzer to stop when its time is up, and aborts one that then stays in the same input.
watch() {
    used=0
    while now=$(seconds_used "$1"); do
        used=$now
        if [ "$used" -ge $(($2 + patience)) ]; then
            kill -ABRT "$1"
        elif [ "$used" -ge "$2" ] || [ -n "$interrupted" ]; then
            kill -USR1 "$1"
        fi 2>/dev/null || true
        sleep 1 || true
    done
}

interrupted= failed=0
trap 'interrupted=1' INT TERM
for name; do
    build=$(cksum <"$programs/$name" | cut -d ' ' -f 1)
    had=$(awk -v name="$name" -v build="build=$build" '$1 == name && $2 == build {
        sub(/.*=/, "", $3); total = $5 == "clean" ? total + $3 : 0 } END { print total + 0 }' "$results")
    if [ "$had" -ge "$seconds" ]; then
        echo "$name: this build has had $had clean seconds"
        continue
    fi
    log=$work/logs/$name.log
    mkdir -p "$work/corpus/$name"
    # Its own time limits go by the wall clock, which says little on a busy machine.
    # Its entropic schedule takes half the time in targets with so many features.
    "$programs/$name" -timeout=3600 -entropic=0 -print_funcs=0 -print_final_stats=1 \
        -artifact_prefix="$work/findings/$name-" "$work/corpus/$name" >"$log" 2>&1 &
    watch $! $((seconds - had))
    status=0
    wait $! || status=$?
    outcome=clean
    if [ $status != 0 ] && ! grep -q 'libFuzzer: run interrupted' "$log"; then
        tail -n 60 "$log"
        outcome=FAILED failed=1
    fi
    runs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$log" | tail -n 1)
    echo "$name build=$build cpu_seconds=$used executions=${runs:-0} $outcome" | tee -a "$results"
    [ -z "$interrupted" ] || exit 130
done
exit $failed
