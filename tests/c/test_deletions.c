/* Deletion files, and their bitmaps against CRoaring's. */
#include <roaring/roaring.h>

#include "lance/deletions.h"
#include "lance/roaring_bitmap.h"
#include "support/rivals.h"

enum { MAX_ROWS = 400000, WORDS = MAX_ROWS / 64 };
static uint64_t wanted[WORDS], got[WORDS];

/* Stretches that are empty, sparse, dense or full, so that every kind of container appears. */
static roaring_bitmap_t *random_rows(uint64_t *seed, uint32_t rows) {
    memset(wanted, 0, sizeof wanted);
    roaring_bitmap_t *set = roaring_bitmap_create();
    for (uint32_t row = 0; row < rows;) {
        uint64_t end = row + 1 + random_below(seed, 90000);
        uint64_t per_thousand = (uint64_t[]){0, 1, 62, 500, 1000}[random_below(seed, 5)];
        for (; row < MIN(end, rows); row++) {
            if (random_below(seed, 1000) >= per_thousand) continue;
            bit_set(wanted, row);
            roaring_bitmap_add(set, row);
        }
    }
    return set;
}

static buffer *serialize(const roaring_bitmap_t *set) {
    buffer *b;
    OK(buffer_new(roaring_bitmap_portable_size_in_bytes(set), &b, &test_err));
    roaring_bitmap_portable_serialize(set, (char *)b->data);
    return b;
}

static void bitmaps_match_croaring(void **state) {
    (void)state;
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (int round = 0; round < 40; round++) {
        uint32_t rows = 1 + random_below(&seed, round % 4 ? MAX_ROWS - 1 : 100);
        roaring_bitmap_t *set = random_rows(&seed, rows);
        buffer *plain = serialize(set);
        bytes ours = {0};
        bit_set(wanted, rows);
        OK(bitmap_encode(wanted, rows, &ours, &test_err));
        bit_clear(wanted, rows);
        assert_true(slice_equal(bytes_slice(&ours), buffer_slice(plain)));

        if (round % 2) roaring_bitmap_run_optimize(set);
        buffer *theirs = serialize(set);
        size_t used;
        memset(got, 0, sizeof got);
        OK(bitmap_decode(buffer_slice(theirs), got, rows, &used, &test_err));
        assert_true(used == theirs->size && memcmp(got, wanted, sizeof got) == 0);
        for (int i = 0; i < 50; i++) {
            uint32_t row = random_below(&seed, MAX_ROWS);
            assert_int_equal(bitmap_may_contain(buffer_slice(theirs), row), bit_get(wanted, row));
        }
        if (!roaring_bitmap_is_empty(set))
            FAILS(bitmap_decode(buffer_slice(theirs), got, roaring_bitmap_maximum(set), &used,
                                &test_err),
                  UPW_CORRUPT, "goes beyond");
        roaring_bitmap_free(set);
        buffer_unref(plain);
        buffer_unref(theirs);
        bytes_free(&ours);
    }
}

static fragment_info fragment = {.id = 3, .physical_rows = 140000};

static upw_status write_file(rivals *r) {
    return deletions_write(r->ours, r->env, "root", fragment.id, 1, wanted, fragment.physical_rows,
                           0, &fragment.deletions, &test_err);
}

static upw_status read_undamaged(void *context) {
    memset(got, 0xff, sizeof got);
    TRY(deletions_read(((rivals *)context)->ours, "root", &fragment, got, &test_err));
    assert_true(memcmp(got, wanted, bit_words(fragment.physical_rows) * 8) == 0);
    return UPW_OK;
}

static upw_status write_and_read(void *context) {
    TRY(write_file(context));
    return read_undamaged(context);
}

static void damage_never_changes_which_rows_are_deleted(void **state) {
    rivals *r = *state;
    memset(wanted, 0, sizeof wanted);
    OK(write_and_read(r));
    assert_true(fragment.deletions.kind == DELETIONS_NONE && sim_count(r->disk, "").objects == 0);
    for (size_t row = 5; row < fragment.physical_rows; row += 4999) bit_set(wanted, row);
    sweep_allocations(write_and_read, r);
    store_path path = deletions_path("root", fragment.id, &fragment.deletions);
    damage_every_byte(r->ours, path.text, read_undamaged, r);
    fragment.deletions.rows++;
    FAILS(read_undamaged(r), UPW_CORRUPT, path.text);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bitmaps_match_croaring),
        WITH_RIVALS(damage_never_changes_which_rows_are_deleted),
    };
    return RUN_TESTS(tests, argc, argv);
}
