#!/bin/sh
# Usage: mutants.sh [PROGRAMS]
# Checks that each mutation in tests/mutants still changes its file. Given the folder that they were
# built in, also fails unless the simulator catches each one, and its seed then fails the mutant
# again while the real engine passes it.
set -eu
programs=${1:+$(cd "$1" && pwd)}
cd "$(dirname "$0")/.."
batch=10 last_seed=2000
tests='histories_survive_faults_beside_rivals crowds_survive_faults histories_survive_crash_after_crash
    histories_survive_aftershocks'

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

verdict() {
    source=$(sed -n '1s/^# \([^:]*\):.*/\1/p' "$1")
    if sed -f "$1" "$source" | cmp -s - "$source"; then
        echo "FAILED: it no longer changes $source"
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
for mutation in tests/mutants/*.sed; do
    name=$(basename "$mutation" .sed)
    outcome=$(verdict "$mutation" "$name")
    echo "$name: $outcome"
    case $outcome in FAILED*) failed=1 ;; esac
done
exit $failed
