#!/bin/sh
# Usage: lint.sh check JOBS | lint.sh format
# `make lint` and `make format` prepare what this needs. Every check runs, even after one fails.
set -u
cd "$(dirname "$0")/.."
PATH=$PWD/build/venv/bin:$PATH

llvm_tool() { command -v "$1-14" || command -v "$1"; }
sources() { find include src cli server bench python tests -name "$1" | sort; }
formatted() { sources '*.[ch]' && ls node/addon/*.[ch] examples/*.c; }

if [ "$1" = format ]; then
    formatted | xargs "$(llvm_tool clang-format)" -i &&
        ruff check --quiet --fix-only . && ruff format --quiet .
    exit
fi

failed=
formatted | xargs "$(llvm_tool clang-format)" --dry-run --Werror ||
    failed="$failed clang-format"
ruff check . || failed="$failed ruff"
ruff format --check . || failed="$failed ruff-format"
mypy bench demo names python/upwell || failed="$failed mypy"
# Without carets the compiler leaves out its count of the warnings hidden in system headers.
sources '*.c' | xargs -P "$2" -n 4 "$(llvm_tool clang-tidy)" --quiet -p build/lint \
    --extra-arg-before=-Wno-unknown-warning-option --extra-arg-before=-fno-caret-diagnostics ||
    failed="$failed clang-tidy"
"$(llvm_tool clang-tidy)" --quiet node/addon/*.c -- -std=gnu11 -D_GNU_SOURCE -Iinclude \
    -isystem node_modules/node-api-headers/include -fno-caret-diagnostics ||
    failed="$failed clang-tidy-node"
npm run --silent lint || failed="$failed typescript"

if [ -n "$failed" ]; then
    echo "lint: findings from$failed" >&2
    exit 1
fi
