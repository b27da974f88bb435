#!/bin/sh
# Checks the AVX-512 vector kernels on a machine with AVX2, on SIMDe's portable versions of their
# intrinsics. Needs Debian's libsimde-dev.
set -eu
cd "$(dirname "$0")/.."
mkdir -p build
compile="${CC:-cc} -std=gnu11 -O1 -fsanitize=address -D_GNU_SOURCE -Iinclude -Isrc"
$compile -mavx2 -mfma -Wno-psabi -include tests/c/support/simulated_avx512.h \
    -c src/index/vector/kernels_avx512.c -o build/simulated_avx512.o
$compile tests/c/test_vector_kernels.c src/index/vector/kernels.c src/index/vector/kernels_avx2.c \
    build/simulated_avx512.o src/base/cpu.c src/base/error.c -lm -o build/test_avx512_kernels
build/test_avx512_kernels avx512
