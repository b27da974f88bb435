/* Building on several threads, and searching one part from several with different dead rows. */
#include "base/parallel.h"
#include "base/thread.h"
#include "support/check.h"
#include "support/texts.h"

enum { ROWS = 13000, SNAPSHOTS = 8, SEARCHES = 400, THREADS = 3 };

static const text_options defaults;

static bool add_rows(void *context, size_t rows) {
    atomic_fetch_add((atomic_size_t *)context, rows);
    return true;
}

static text_part *build(unsigned threads) {
    test_texts texts;
    atomic_size_t reported = 0;
    text_part *part;
    OK(texts_init_random(&texts, ROWS + 5, 1, &test_err));
    OK(text_part_build(&defaults, texts.column, 5, ROWS,
                       &(build_control){threads, add_rows, &reported}, &part, &test_err));
    assert_int_equal(reported, ROWS);
    texts_free(&texts);
    return part;
}

static void test_threads_build_the_same_bytes(void **state) {
    (void)state;
    text_part *alone = build(1), *together = build(THREADS);
    assert_true(slice_equal(text_part_bytes(alone), text_part_bytes(together)));
    text_part_unref(alone);
    text_part_unref(together);
}

typedef struct snapshots {
    text_part *part;
    text_query *query;
    uint64_t dead[SNAPSHOTS][ROWS / 64 + 1];
    page_table dead_pages[SNAPSHOTS];
    row_mask masks[SNAPSHOTS];
    top_hits wanted[SNAPSHOTS];
} snapshots;

static upw_status search(const snapshots *s, text_part *part, size_t snapshot, top_hits *top,
                         upw_error *err) {
    *top = (top_hits){.k = 10};
    TRY(text_search(s->query, &(text_segment){s->masks[snapshot], &(text_part_list){&part, 1}}, 1,
                    TEXT_PRUNED, top, err));
    top_hits_sort(top);
    return UPW_OK;
}

static upw_status search_a_snapshot(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    const snapshots *s = context;
    size_t snapshot = hash_u64(index) % SNAPSHOTS;
    top_hits top;
    TRY(search(s, s->part, snapshot, &top, err));
    bool same = top.hits.count == top.k &&
                memcmp(top.hits.at, s->wanted[snapshot].hits.at, top.k * sizeof(hit)) == 0;
    mem_free(top.hits.at);
    return same ? UPW_OK : FAIL(err, UPW_CORRUPT, "snapshot %zu gave other hits", snapshot);
}

static void test_snapshots_share_a_part(void **state) {
    (void)state;
    static snapshots s;
    s.part = build(1);
    OK(text_query_parse(slice_of_text("red grey \"blue green\""), &(text_column){"text"}, 1, NULL,
                        &s.query, &test_err));
    for (uint32_t i = 0; i < SNAPSHOTS; i++) {
        uint32_t dead = i * i * i;
        for (uint32_t j = 0; j < dead; j++) bit_set(s.dead[i], j * 31);
        s.masks[i] =
            (row_mask){ROWS - SNAPSHOTS + i,
                       dead ? page_table_over(&s.dead_pages[i], s.dead[i], ROWS) : NULL, dead, i};
        text_part *fresh;
        OK(text_part_share(s.part, &fresh, &test_err));
        OK(search(&s, fresh, i, &s.wanted[i], &test_err));
        text_part_unref(fresh);
    }
    OK(parallel_for(THREADS, SEARCHES, search_a_snapshot, &s, &test_err));
    for (size_t i = 0; i < SNAPSHOTS; i++) mem_free(s.wanted[i].hits.at);
    text_query_free(s.query);
    text_part_unref(s.part);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_build_the_same_bytes),
        cmocka_unit_test(test_snapshots_share_a_part),
    };
    return RUN_TESTS(tests, argc, argv);
}
