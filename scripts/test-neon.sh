#!/bin/sh
# Checks the NEON vector kernels on any machine. Needs Debian's gcc-aarch64-linux-gnu,
# libc6-dev-arm64-cross and qemu-user.
set -eu
cd "$(dirname "$0")/.."
mkdir -p build
aarch64-linux-gnu-gcc -std=gnu11 -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -static -Iinclude -Isrc \
    tests/c/test_vector_kernels.c src/index/vector/kernels.c src/index/vector/kernels_neon.c \
    src/base/cpu.c src/base/error.c -lm -o build/test_neon_kernels
qemu-aarch64 build/test_neon_kernels neon
