#include "base/bits.h"
#include "base/buffer.h"
#include "base/cpu.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "base/thread.h"
#include "support/check.h"

static void bit_ranges_match_single_bits(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t from[6], to[6], want[6];
        for (size_t i = 0; i < 6; i++) {
            from[i] = random_next(&seed);
            to[i] = want[i] = random_next(&seed);
        }
        size_t a = random_below(&seed, 80), b = random_below(&seed, 80);
        size_t count = random_below(&seed, 300), ones = 0;
        for (size_t i = 0; i < count; i++) {
            ones += bit_get(from, a + i);
            if (bit_get(from, a + i))
                bit_set(want, b + i);
            else
                bit_clear(want, b + i);
        }
        bits_copy(to, b, from, a, count);
        assert_memory_equal(to, want, sizeof to);
        assert_int_equal(bits_count(from, a, count), ones);

        uint32_t rows[300];
        size_t found = bits_to_rows(from, count, 7, rows);
        assert_int_equal(found, bits_count(from, 0, count));
        for (size_t i = 0; i < found; i++) assert_true(bit_get(from, rows[i] - 7));

        size_t outside = bits_count(from, 0, 384) - ones;
        bits_fill(from, a, count, true);
        assert_int_equal(bits_count(from, 0, 384), outside + count);
    }
}

static void hash_is_the_same_at_every_level(void **state) {
    (void)state;
    static uint8_t data[5000];
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)hash_u64(i);
    simd_level widest = cpu_level();
    uint64_t wide = hash_bytes(data, sizeof data, 3);
    cpu_force_level(SIMD_SCALAR);
    assert_int_equal(hash_bytes(data, sizeof data, 3), wide);
    cpu_force_level(widest);
}

static void oversized_allocations_fail(void **state) {
    (void)state;
    assert_null(mem_alloc(SIZE_MAX / 2, 4));
    bytes b = {0};
    FAILS(bytes_reserve(&b, SIZE_MAX - 3, &test_err), UPW_NO_MEMORY, "out of memory");
}

static upw_status fail_at_seven(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    atomic_fetch_add((atomic_size_t *)context, index);
    return index == 7 ? FAIL(err, UPW_IO, "task %zu", index) : UPW_OK;
}

static void parallel_for_runs_each_task_and_reports_a_failure(void **state) {
    (void)state;
    atomic_size_t sum = 0;
    OK(parallel_for(4, 7, fail_at_seven, &sum, &test_err));
    assert_int_equal(sum, 21);
    FAILS(parallel_for(4, 100, fail_at_seven, &sum, &test_err), UPW_IO, "task 7");
}

static void a_sorted_list_is_searched(void **state) {
    (void)state;
    static const uint64_t odd[] = {1, 3, 5, 7, 9};
    assert_false(sorted_u64_contains(NULL, 0, 0));
    for (size_t count = 0; count <= COUNT_OF(odd); count++)
        for (uint64_t n = 0; n <= 10; n++)
            assert_int_equal(sorted_u64_contains(odd, count, n), n % 2 && n < 2 * count);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sorted_list_is_searched),
        cmocka_unit_test(bit_ranges_match_single_bits),
        cmocka_unit_test(hash_is_the_same_at_every_level),
        cmocka_unit_test(oversized_allocations_fail),
        cmocka_unit_test(parallel_for_runs_each_task_and_reports_a_failure),
    };
    return RUN_TESTS(tests, argc, argv);
}
