/* Text indexes that are read by block: what a search fetches, and that it reads nothing else. */
#include <stdio.h>

#include "index/text/dictionary.h"
#include "support/check.h"
#include "support/poisoned_blob.h"
#include "support/texts.h"

enum { SEGMENTS = 2, SEGMENT_ROWS = 12000, ROWS = SEGMENTS * SEGMENT_ROWS, ROW_BYTES = 160 };

static const text_column plain = {"text", {.language = "none"}};
static char texts[ROWS][ROW_BYTES];
static const char *rows[ROWS];
static text_part *built[SEGMENTS];

/* Word n is about n times as rare as the first. Many share their first eight letters. */
static char *write_word(char *to, uint64_t *seed) {
    uint64_t number = random_below(seed, UINT64_C(1) << random_below(seed, 17));
    if (number % 3 == 2) to = stpcpy(to, "longstart");
    do *to++ = (char)('a' + number % 12);
    while (number /= 12);
    *to = 0;
    return to;
}

static int index_rows(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < ROWS; i++) {
        char *to = texts[i];
        for (uint64_t n = random_below(&seed, 10); n; n--) to = stpcpy(write_word(to, &seed), " ");
        rows[i] = i < SEGMENT_ROWS || random_below(&seed, 20) ? texts[i] : NULL;
    }
    for (size_t i = 0; i < SEGMENTS; i++) {
        OK(texts_index(&plain.options, rows + i * SEGMENT_ROWS, SEGMENT_ROWS, &built[i],
                       &test_err));
        assert_true(built[i]->header.pages > 8);
    }
    return 0;
}

static int free_parts(void **state) {
    (void)state;
    for (size_t i = 0; i < SEGMENTS; i++) text_part_unref(built[i]);
    return 0;
}

/* As a sidecar is opened: its head comes with the first request. */
static text_part *open_remote(const text_part *from, size_t offset, blob_traffic *traffic) {
    blob *source = poisoned_blob_new(text_part_bytes(from), offset, traffic);
    text_part *part;
    OK(blob_need(source, offset, (size_t)(from->lengths.data - from->stored.data), &test_err));
    size_t trips = traffic->round_trips;
    OK(text_part_open_blob(source, offset, &part, &test_err));
    assert_int_equal(traffic->round_trips, trips);
    blob_unref(source);
    return part;
}

/* Each part is a segment with that mask. */
static upw_status search(text_part **parts, size_t count, row_mask mask, const char *words,
                         top_hits *top) {
    enum { MOST = 64 };
    text_part_list lists[MOST];
    text_segment segments[MOST];
    for (size_t i = 0; i < count; i++) {
        lists[i] = (text_part_list){&parts[i], 1};
        segments[i] = (text_segment){mask, &lists[i]};
    }
    return texts_search(words, &plain, 1, NULL, segments, count, TEXT_PRUNED, top, &test_err);
}

/* Frees both. */
static void expect_same_hits(const char *words, top_hits *a, top_hits *b) {
    if (!slice_equal(slice_of(a->hits.at, a->hits.count * sizeof(hit)),
                     slice_of(b->hits.at, b->hits.count * sizeof(hit))))
        fail_msg("the hits of %s differ", words);
    mem_free(a->hits.at);
    mem_free(b->hits.at);
}

static void write_query(char *to, uint64_t *seed) {
    static const char *const suffixes[] = {" ", " ", " ", " ", "* ", "~1 ", "~2 ", "q "};
    for (uint64_t n = 1 + random_below(seed, 3); n; n--) {
        if (random_below(seed, 5)) {
            to = stpcpy(write_word(to, seed), suffixes[random_below(seed, COUNT_OF(suffixes))]);
        } else {
            to = stpcpy(write_word(stpcpy(to, "\""), seed), " ");
            to = stpcpy(write_word(to, seed), "\"~1 ");
        }
    }
}

static void a_search_reads_only_what_it_fetched_in_few_trips(void **state) {
    (void)state;
    static uint64_t dead[SEGMENT_ROWS / 64 + 1];
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (size_t row = 0; row < SEGMENT_ROWS; row += 1 + random_below(&seed, 50)) bit_set(dead, row);
    page_table pages;
    row_mask masks[] = {{SEGMENT_ROWS},
                        {SEGMENT_ROWS, page_table_over(&pages, dead, SEGMENT_ROWS),
                         (uint32_t)bits_count(dead, 0, SEGMENT_ROWS), 1}};
    size_t matched = 0;
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 200); round; round--) {
        char words[200];
        blob_traffic traffic = {0};
        text_part *remote[SEGMENTS];
        write_query(words, &seed);
        for (size_t i = 0; i < SEGMENTS; i++)
            remote[i] = open_remote(built[i], random_below(&seed, BLOB_BLOCK_BYTES), &traffic);
        /* Only the positions of a phrase take a second trip, and nothing takes one when warm. */
        for (size_t most = strchr(words, '"') ? 2 : 1, run = 0; run < 2; run++, most = 0) {
            top_hits wanted = {.k = 20}, found = {.k = 20};
            traffic.round_trips = 0;
            OK(search(built, SEGMENTS, masks[round % 2], words, &wanted));
            OK(search(remote, SEGMENTS, masks[round % 2], words, &found));
            assert_in_range(traffic.round_trips, 0, most);
            matched += found.hits.count > 0;
            expect_same_hits(words, &wanted, &found);
        }
        for (size_t i = 0; i < SEGMENTS; i++) text_part_unref(remote[i]);
    }
    assert_true(matched > 0);
}

static size_t bytes_to_search(const char *words) {
    blob_traffic traffic = {0};
    text_part *part = open_remote(built[0], 0, &traffic);
    top_hits top = {.k = 10};
    OK(search(&part, 1, (row_mask){SEGMENT_ROWS}, words, &top));
    assert_true(top.hits.count > 0);
    mem_free(top.hits.at);
    text_part_unref(part);
    return traffic.bytes;
}

static void a_word_fetches_its_page_and_no_positions(void **state) {
    (void)state;
    size_t page = 2 * PAGE_RECORD_BYTES, lengths = SEGMENT_ROWS + 2 * BLOB_BLOCK_BYTES;
    assert_in_range(bytes_to_search("bb"), 1, page + lengths);
    assert_in_range(bytes_to_search("bb*"), 1, 2 * page + lengths);
    assert_true(bytes_to_search("a b") < bytes_to_search("\"a b\""));
    assert_true(bytes_to_search("longstartcb~1") < built[0]->header.page_bytes);
}

/* Small parts have one page, so they hold the directory's part in prefixes and edits to account. */
static void many_pages_give_the_terms_that_one_does(void **state) {
    (void)state;
    enum { SMALL_ROWS = 300, SMALL_PARTS = SEGMENT_ROWS / SMALL_ROWS };
    text_part *small[SMALL_PARTS];
    for (size_t i = 0; i < SMALL_PARTS; i++) {
        OK(texts_index(&plain.options, rows + i * SMALL_ROWS, SMALL_ROWS, &small[i], &test_err));
        assert_int_equal(small[i]->header.pages, 1);
    }
    text_segment tiled = {{SEGMENT_ROWS}, &(text_part_list){small, SMALL_PARTS}};
    uint64_t seed = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = test_setting("UPWELL_ROUNDS", 100); round; round--) {
        char words[200];
        write_query(words, &seed);
        top_hits wanted = {.k = 200}, found = {.k = 200};
        OK(texts_search(words, &plain, 1, NULL, &tiled, 1, TEXT_PRUNED, &wanted, &test_err));
        OK(search(built, 1, tiled.mask, words, &found));
        expect_same_hits(words, &wanted, &found);
    }
    for (size_t i = 0; i < SMALL_PARTS; i++) text_part_unref(small[i]);
}

static void every_term_is_found_in_its_page(void **state) {
    (void)state;
    const text_part *part = built[0];
    for (uint32_t i = 0; i < part->header.terms; i++) {
        sought_term term = sought_term_of(text_part_term_at(part, i));
        term_page page;
        posting_list found, wanted;
        OK(dictionary_page_for(part, &term, &page, &test_err));
        OK(page_find_term(part, &page, &term, &found, &test_err));
        OK(part_list_of(part, term.text, &wanted, &test_err));
        assert_ptr_equal(found.data, wanted.data);
        assert_int_equal(text_part_terms_before(part, term.text), i);
    }
}

/* One long row makes the lengths of all wide. */
static void a_rare_word_fetches_few_of_many_lengths(void **state) {
    (void)state;
    enum { MANY_ROWS = 100000, LONG_ROW = 5000, COPIES = 30 };
    static const char *many[MANY_ROWS];
    static char long_row[2 * LONG_ROW + 1];
    for (size_t i = 0; i < LONG_ROW; i++) stpcpy(long_row + 2 * i, "x ");
    for (size_t i = 0; i < MANY_ROWS; i++) many[i] = i % 1000 ? "" : "common word";
    many[7] = long_row;
    many[MANY_ROWS - 1] = "rare word";
    text_part *part, *same[COPIES], *remote[COPIES];
    blob_traffic traffic = {0};
    OK(texts_index(&plain.options, many, MANY_ROWS, &part, &test_err));
    for (size_t i = 0; i < COPIES; i++) {
        same[i] = part;
        remote[i] = open_remote(part, i * 137, &traffic);
    }
    static const struct {
        const char *words;
        size_t least_blocks, most_blocks, trips;
    } searches[] = {{"absent", 0, 2, 1}, {"rare", 0, 2, 1}, {"common", 30, 50, 1}};
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        top_hits wanted = {.k = 50}, found = {.k = 50};
        traffic = (blob_traffic){0};
        OK(search(same, COPIES, (row_mask){MANY_ROWS}, searches[i].words, &wanted));
        OK(search(remote, COPIES, (row_mask){MANY_ROWS}, searches[i].words, &found));
        expect_same_hits(searches[i].words, &wanted, &found);
        assert_int_equal(traffic.round_trips, searches[i].trips);
        assert_in_range(traffic.bytes / COPIES / BLOB_BLOCK_BYTES, searches[i].least_blocks,
                        searches[i].most_blocks);
    }
    for (size_t i = 0; i < COPIES; i++) text_part_unref(remote[i]);
    text_part_unref(part);
}

static void merges_and_checks_fetch_each_part_at_once(void **state) {
    (void)state;
    blob_traffic traffic = {0};
    text_part *first = open_remote(built[0], 1, &traffic), *merged, *wanted;
    text_part *second = open_remote(built[1], 2, &traffic);
    traffic.round_trips = 0;
    OK(text_part_check(first, &test_err));
    OK(text_part_merge((text_merge_input[]){{first}, {second}}, 2, NULL, &merged, &test_err));
    assert_int_equal(traffic.round_trips, 2);
    OK(texts_index(&plain.options, rows, ROWS, &wanted, &test_err));
    assert_true(slice_equal(text_part_bytes(merged), text_part_bytes(wanted)));
    text_part_unref(wanted);
    text_part_unref(merged);
    text_part_unref(first);
    text_part_unref(second);
}

static const char every_shape[] = "\"a b\" bb* cb~1 d";

static void a_failed_fetch_is_reported_and_tried_again(void **state) {
    (void)state;
    blob_traffic traffic = {0};
    text_part *part = open_remote(built[0], 0, &traffic);
    top_hits wanted = {.k = 10}, found = {.k = 10};
    traffic.failure = UPW_IO;
    FAILS(search(&part, 1, (row_mask){SEGMENT_ROWS}, every_shape, &found), UPW_IO, "fetch failed");
    traffic.failure = UPW_OK;
    OK(search(&part, 1, (row_mask){SEGMENT_ROWS}, every_shape, &found));
    OK(search(built, 1, (row_mask){SEGMENT_ROWS}, every_shape, &wanted));
    expect_same_hits(every_shape, &wanted, &found);
    text_part_unref(part);
}

/* Its fetches fail, so that each search misses the same page and the lengths. */
static void a_part_that_is_often_missed_is_worth_loading(void **state) {
    (void)state;
    blob_traffic traffic = {0};
    text_part *part = open_remote(built[0], 0, &traffic);
    size_t searches = 0;
    for (traffic.failure = UPW_IO; searches < 1000 && !is_often_missed(part->source); searches++)
        FAILS(search(&part, 1, (row_mask){SEGMENT_ROWS}, "bb", &(top_hits){.k = 1}), UPW_IO, "");
    assert_in_range(searches, 20, 200);
    text_part_unref(part);
}

static upw_status search_part(void *part) {
    top_hits top = {.k = 10};
    upw_status rc = search(&(text_part *){part}, 1, (row_mask){SEGMENT_ROWS}, every_shape, &top);
    mem_free(top.hits.at);
    return rc;
}

static void any_allocation_of_a_cold_search_may_fail(void **state) {
    (void)state;
    blob_traffic traffic = {0};
    text_part *part = open_remote(built[0], 0, &traffic);
    sweep_allocations(search_part, part);
    text_part_unref(part);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_reads_only_what_it_fetched_in_few_trips),
        cmocka_unit_test(a_word_fetches_its_page_and_no_positions),
        cmocka_unit_test(many_pages_give_the_terms_that_one_does),
        cmocka_unit_test(every_term_is_found_in_its_page),
        cmocka_unit_test(a_rare_word_fetches_few_of_many_lengths),
        cmocka_unit_test(merges_and_checks_fetch_each_part_at_once),
        cmocka_unit_test(a_failed_fetch_is_reported_and_tried_again),
        cmocka_unit_test(a_part_that_is_often_missed_is_worth_loading),
        cmocka_unit_test(any_allocation_of_a_cold_search_may_fail),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, index_rows, free_parts);
}
