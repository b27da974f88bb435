#!/bin/sh
# Usage: mutants.sh [PROGRAMS [NAME...]]
# Checks that each mutation in tests/mutants, or each one named, still changes its file. Unless
# PROGRAMS, the folder that they were built in, is empty, also fails unless the simulator catches
# each one, and its seed then fails the mutant again while the real engine passes it.
set -eu
programs=${1:+$(cd "$1" && pwd)}
[ $# -eq 0 ] || shift
cd "$(dirname "$0")/.."
batch=10 last_seed=2000
tests='histories_survive_faults_beside_rivals crowds_survive_faults histories_survive_crash_after_crash
    histories_survive_aftershocks updates_are_serialisable updates_are_serialisable_through_faults'

# Prints the test and the seed that first fail the program.
hunt() {
    for first in $(seq 1 $batch $last_seed); do
        for test in $tests; do
            seed=$(UPWELL_SEED=$first UPWELL_ROUNDS=$batch "$1" "$test" 2>&1 |
                sed -n 's/^replay: .*UPWELL_SEED=\([0-9]*\) .*/\1/p')
            [ -z "$seed" ] || { echo "$test $seed" && return; }
        done
    done
}

passes() {
    UPWELL_SEED=$3 UPWELL_ROUNDS=1 "$1" "$2" >/dev/null 2>&1
}

# A mutation that removes two defences has a line for each, and every line must still match.
applies() {
    grep -v '^#' "$1" | while IFS= read -r line; do
        changed=$(sed -e "$line" "$2") && [ "$changed" != "$(cat "$2")" ] || exit 1
    done
}

verdict() {
    [ -f "$1" ] || { echo "FAILED: there is no $1" && return; }
    source=$(sed -n '1s/^# \([^:]*\):.*/\1/p' "$1")
    if ! applies "$1" "$source"; then
        echo "FAILED: a line of it no longer changes $source"
    elif [ -n "$programs" ] && [ ! -x "$programs/mutant_$2" ]; then
        echo "FAILED: it is not built"
    elif [ -z "$programs" ]; then
        echo "applies"
    elif found=$(hunt "$programs/mutant_$2") && [ -z "$found" ]; then
        echo "FAILED: it survives $last_seed seeds"
    elif passes "$programs/mutant_$2" $found; then
        echo "FAILED: $found does not replay"
    elif ! passes "$programs/test_model" $found; then
        echo "FAILED: the real engine fails $found too"
    else
        echo "caught by ${found% *}, seed ${found#* }"
    fi
}

failed=0
[ $# -gt 0 ] || set -- tests/mutants/*.sed
for mutation; do
    name=$(basename "$mutation" .sed)
    outcome=$(verdict "tests/mutants/$name.sed" "$name")
    echo "$name: $outcome"
    case $outcome in FAILED*) failed=1 ;; esac
done
exit $failed
