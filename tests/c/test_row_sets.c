/* Sets of rows against flat bitmaps, and the pages that they share. */
#include "segment/row_set.h"
#include "support/pairs.h"
#include "table/table.h"

enum { MOST_ROWS = 3 * BIT_PAGE_BITS + 100, WORDS = (MOST_ROWS + 63) / 64, SETS = 3 };

typedef struct modelled {
    row_set *set;
    uint64_t words[WORDS];
} modelled;

static void expect_model(const modelled *m, size_t rows) {
    static uint64_t absent[WORDS];
    assert_int_equal(row_set_count(m->set), bits_count(m->words, 0, rows));
    row_set_write_absent(m->set, rows, absent);
    assert_int_equal(bits_count(absent, 0, bit_words(rows) * 64), rows - row_set_count(m->set));
    for (size_t w = 0; w < bit_words(rows); w++)
        if (row_set_word(m->set, w) != m->words[w] || absent[w] & m->words[w])
            fail_msg("word %zu", w);
}

/* Changes `a`, perhaps by way of `b`. */
static upw_status take_step(modelled *a, const modelled *b, size_t rows, uint64_t *seed) {
    uint32_t row = (uint32_t)random_below(seed, rows);
    uint64_t *flat, step = random_below(seed, 8), lacking = 0;
    row_set *made = NULL;
    for (size_t w = 0; w < bit_words(rows); w++) lacking |= b->words[w] & ~a->words[w];
    assert_int_equal(row_set_contains(a->set, b->set, rows), !lacking);
    if (step < 3) {
        TRY(step ? row_set_edit_row(&a->set, rows, row, &test_err)
                 : row_set_edit(&a->set, rows, &test_err));
        row_set_add(a->set, row);
        bit_set(a->words, row);
        assert_true(row_set_has(a->set, row));
        return UPW_OK;
    }
    if (step == 3) {
        TRY(row_set_unite(&a->set, b->set, rows, &test_err));
        for (size_t w = 0; w < bit_words(rows); w++) a->words[w] |= b->words[w];
        return UPW_OK;
    }
    if (step == 4) {
        made = row_set_ref(b->set);
        memcpy(a->words, b->words, sizeof a->words);
    } else if (step == 5) {
        TRY(row_set_difference(a->set, b->set, rows, &made, &test_err));
        for (size_t w = 0; w < bit_words(rows); w++) a->words[w] &= ~b->words[w];
    } else if (step == 6) {
        TRY(row_set_complement(b->set, rows, &made, &test_err));
        for (size_t w = 0; w < bit_words(rows); w++) a->words[w] = ~b->words[w];
        bits_fill(a->words, rows, (size_t)WORDS * 64 - rows, false);
    } else {
        TRY(row_set_flatten(a->set, rows, &flat, &test_err));
        upw_status rc = flat ? row_set_of_words(flat, rows, &made, &test_err) : UPW_OK;
        mem_free(flat);
        TRY(rc);
    }
    row_set_unref(a->set);
    a->set = made;
    return UPW_OK;
}

/* The sets grow as a memtable's do. Whatever fails must leave every one as it was. */
static upw_status play_steps(void *steps_per_size) {
    static const size_t sizes[] = {1, 70, 5000, BIT_PAGE_BITS, BIT_PAGE_BITS + 1, MOST_ROWS};
    static modelled sets[SETS];
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    upw_status rc = UPW_OK;
    memset(sets, 0, sizeof sets);
    for (const size_t *rows = sizes; rows < sizes + COUNT_OF(sizes); rows++) {
        for (size_t i = 0; i < SETS; i++)
            if (sets[i].set) CHECK(row_set_reserve(&sets[i].set, *rows, &test_err));
        for (int step = 0; step < *(int *)steps_per_size; step++) {
            size_t a = random_below(&seed, SETS), b = (a + 1 + random_below(&seed, 2)) % SETS;
            rc = take_step(&sets[a], &sets[b], *rows, &seed);
            for (size_t i = 0; i < SETS; i++) expect_model(&sets[i], *rows);
            CHECK(rc);
        }
    }
done:
    for (size_t i = 0; i < SETS; i++) row_set_unref(sets[i].set);
    return rc;
}

static void sets_match_flat_bitmaps(void **state) {
    (void)state;
    OK(play_steps(&(int){300}));
    sweep_allocations(play_steps, &(int){8});
}

static void a_write_beside_a_reader_copies_only_its_page(void **state) {
    upw_table *t = ((pairs *)*state)->writer.table;
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    OK(upw_table_schema(t, &columns, &test_err));
    OK(upw_builder_new(columns, &b, &test_err));
    for (int64_t id = 0; id < MOST_ROWS; id++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    OK(upw_upsert(t, rows, NULL, NULL, &test_err));
    OK(upw_checkpoint(t, &test_err));
    for (int64_t id = 0; id < MOST_ROWS; id += BIT_PAGE_BITS) OK(put_pair(t, id, 1));

    snapshot *before = current_get(&t->current);
    OK(put_pair(t, BIT_PAGE_BITS + 7, 1));
    snapshot *after = current_get(&t->current);
    assert_int_equal(before->views.at[0].rows, MOST_ROWS);
    const row_set *old = before->views.at[0].dead, *new = after->views.at[0].dead;
    assert_false(row_set_has(old, BIT_PAGE_BITS + 7));
    assert_true(row_set_has(new, BIT_PAGE_BITS + 7));
    for (uint32_t page = 0; page < bit_pages(MOST_ROWS); page++) {
        assert_true(row_set_has(new, page * BIT_PAGE_BITS));
        assert_int_equal(old->pages[page] == new->pages[page], page != 1);
    }
    snapshot_unref(before);
    snapshot_unref(after);
    OK(table_check(t, &test_err));
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(columns);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sets_match_flat_bitmaps),
                                       WITH_PAIRS(a_write_beside_a_reader_copies_only_its_page)};
    return RUN_TESTS(tests, argc, argv);
}
