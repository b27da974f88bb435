/* Searches while rows arrive and the background builds, merges and stores their indexes. */
#include <stdatomic.h>

#include "base/thread.h"
#include "support/shop.h"

enum { ROWS = 6000, STEP = 60 };

typedef struct reader {
    shop shop;
    atomic_bool *stop;
    upw_status rc;
    upw_error failure;
} reader;

static upw_status search_once(const shop *s, unsigned round) {
    static const float origin[SHOP_DIMENSION];
    upw_vector_search near = {sizeof near, .vectors = origin, SHOP_DIMENSION};
    upw_text_search text = {sizeof text, "wool hat coat"};
    upw_batch *hits;
    TRY(shop_try(s,
                 (upw_query){.near = round % 3 != 0 ? &near : NULL,
                             .text = round % 3 != 1 ? &text : NULL,
                             .where = round % 2 ? "price > 0" : NULL},
                 &hits));
    size_t rows = upw_batch_rows(hits);
    upw_batch_free(hits);
    return rows == 10 ? UPW_OK : FAIL(&test_err, UPW_INVALID, "a search gave %zu rows", rows);
}

static void *search_until_stopped(void *context) {
    reader *r = context;
    for (unsigned round = 0; r->rc == UPW_OK && !*r->stop; round++)
        r->rc = search_once(&r->shop, round);
    r->failure = test_err;
    return NULL;
}

static void searches_stay_full_while_indexes_change(void **state) {
    (void)state;
    shop s = shop_create(IN_MEMTABLE, ROWS, 0);
    upw_open_options options = {sizeof options, UPW_DURABILITY_OS, .memtable_bytes = 400 << 10};
    OK(upw_close(s.table, &test_err));
    OK(upw_open(s.path, &options, &s.table, &test_err));
    shop_invent(&s, 0, ROWS);
    shop_write(&s, 0, 200);
    shop_index(&s, UPW_INDEX_TEXT, "title");

    atomic_bool stop = false;
    reader readers[2] = {{s, &stop}, {s, &stop}};
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        OK(thread_start(&threads[i], search_until_stopped, &readers[i], &test_err));
    for (size_t first = 0; first < ROWS; first += STEP) {
        /* A large write brings indexes of its own. */
        shop_write(&s, first % (5 * STEP) ? first : first - MIN(first, 5 * STEP), first + STEP);
        OK(search_once(&s, 0));
        if (first == ROWS / 4) shop_index(&s, UPW_INDEX_VECTOR, "emb");
        if (first == ROWS / 2) shop_index(&s, UPW_INDEX_SCALAR, "price");
    }
    OK(upw_optimize(s.table, &test_err));
    stop = true;
    for (size_t i = 0; i < 2; i++) thread_join(threads[i]);
    for (size_t i = 0; i < 2; i++)
        if (readers[i].rc != UPW_OK) fail_msg("%s", readers[i].failure.message);
    shop_close(&s);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(searches_stay_full_while_indexes_change)};
    return RUN_TESTS(tests, argc, argv);
}
