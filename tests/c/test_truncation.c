/* Files that are cut short while a handle has them mapped. */
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/store.h"
#include "support/shop.h"

enum { ROWS = 7000 }; /* Enough for every file to be mapped, which a small one is not. */

#define CUT_SHORT "was cut short"

static shop stocked;

/* A file, with the bytes that put it right again. */
typedef struct victim {
    char path[STORE_PATH_BYTES];
    uint8_t *content;
    size_t size, kept;
    unsigned questions_left, delay_us;
    atomic_bool is_cut;
} victim;

static int stock(void **state) {
    (void)state;
    stocked = shop_create(IN_BASE, ROWS, 0);
    shop_index(&stocked, UPW_INDEX_TEXT, "title");
    shop_index(&stocked, UPW_INDEX_SCALAR, "title");
    upw_index vectors = {sizeof vectors, UPW_INDEX_VECTOR, "emb"};
    OK(upw_create_index(stocked.table, &vectors, &test_err));
    shop_invent(&stocked, 0, ROWS);
    shop_write(&stocked, 0, ROWS);
    shop_settle(&stocked);
    return 0;
}

static int close_shop(void **state) {
    (void)state;
    shop_close(&stocked);
    return 0;
}

/* cmocka has put its own handler in front of the library's. Ours returns with the next mapping. */
static victim choose(const char *pattern) {
    signal(SIGBUS, SIG_DFL);
    glob_t found;
    victim v = {0};
    assert_int_equal(glob(store_join(stocked.path, "%s", pattern).text, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    snprintf(v.path, sizeof v.path, "%s", found.gl_pathv[0]);
    globfree(&found);
    int file = open(v.path, O_RDONLY);
    v.size = (size_t)lseek(file, 0, SEEK_END);
    v.content = malloc(v.size);
    assert_int_equal(pread(file, v.content, v.size, 0), v.size);
    close(file);
    return v;
}

static void cut(const victim *v) {
    ASSERT(truncate(v->path, (off_t)v->kept) == 0);
}

static void restore(const victim *v) {
    int file = open(v->path, O_WRONLY);
    assert_int_equal(write(file, v->content, v->size), v->size);
    close(file);
}

enum { SCAN, FILTER, SORT, NEAR, WORDS, QUERIES };

static upw_status try_query(int which) {
    static const float origin[SHOP_DIMENSION];
    const upw_query queries[QUERIES] = {
        [FILTER] = {.where = "title > 'silk' AND upper(color) <> 'RED'"},
        [SORT] = {.order_by = &(upw_order){"title"}, .order_by_count = 1},
        [NEAR] = {.near = &(upw_vector_search){sizeof(upw_vector_search), .vectors = origin,
                                               .dimension = SHOP_DIMENSION}},
        [WORDS] = {.text = &(upw_text_search){sizeof(upw_text_search), "\"wool hat\" sock",
                                              .fuzziness = 1}}};
    upw_batch *rows = NULL;
    upw_status rc = shop_try(&stocked, queries[which], &rows);
    upw_batch_free(rows);
    return rc;
}

static upw_status try_get(int64_t id) {
    upw_batch *row;
    upw_value key = upw_int(id);
    TRY(upw_get(stocked.table, &key, 1, NULL, &row, NULL, &test_err));
    assert_non_null(row);
    shop_expect_products(&stocked, row);
    upw_batch_free(row);
    return UPW_OK;
}

/* A new handle, which has mapped every file and verified every block. */
static void warm_up(void) {
    shop_reopen(&stocked);
    for (int which = 0; which < QUERIES; which++) OK(try_query(which));
    for (int64_t id = 0; id < ROWS; id += 16) OK(try_get(id));
}

static void expect_model(void) {
    upw_batch *all = shop_query(&stocked, (upw_query){0});
    assert_int_equal(upw_batch_rows(all), ROWS);
    shop_expect_products(&stocked, all);
    upw_batch_free(all);
}

static const char *const files[] = {"data/*", "_upwell/sidecars/*.key-*",
                                    "_upwell/sidecars/*.text-*", "_upwell/sidecars/*.vector-*",
                                    "_upwell/sidecars/*.scalar-*"};

static void every_later_call_fails_and_names_the_file(void **state) {
    (void)state;
    for (size_t f = 0; f < COUNT_OF(files); f++) {
        victim v = choose(files[f]);
        const size_t sizes[QUERIES] = {0, 100, v.size / 2 + 1, v.size - 5, 8192};
        for (int which = 0; which < QUERIES; which++) {
            warm_up();
            v.kept = sizes[which];
            cut(&v);
            FAILS(try_query(which), UPW_CORRUPT, v.path);
            FAILS(try_get(1), UPW_CORRUPT, v.path);
            FAILS(upw_confirm(stocked.table, NULL, &test_err), UPW_CORRUPT, v.path);
            restore(&v);
        }
        free(v.content);
    }
}

/* The rest of a file's last page turns to zeros without a signal. */
static void a_lookup_is_never_fooled_by_zeros(void **state) {
    (void)state;
    for (size_t f = 0; f < 2; f++) {
        victim v = choose(files[f]);
        for (v.kept = 100; v.kept < v.size; v.kept += v.size / 3) {
            for (int64_t id = 0; id < ROWS; id += 999) {
                shop_reopen(&stocked);
                OK(try_get(id));
                cut(&v);
                FAILS(try_get(id), UPW_CORRUPT, CUT_SHORT);
                restore(&v);
            }
        }
        free(v.content);
    }
}

static bool cut_at_a_question(void *context) {
    victim *v = context;
    if (v->questions_left && --v->questions_left == 0) cut(v);
    return false;
}

static upw_status rewrite(int how) {
    upw_write_options bypass = {sizeof bypass, .use_lsm = UPW_LSM_BYPASS};
    if (how == 2)
        return upw_add_computed_columns(stocked.table, &(upw_setting){"copy", "title"}, 1,
                                        &test_err);
    return upw_update(stocked.table, "id >= 0", &(upw_setting){"price", "price"}, 1,
                      how ? &bypass : NULL, NULL, &test_err);
}

static void a_call_in_progress_neither_gives_nor_stores_zeros(void **state) {
    (void)state;
    victim v = choose(files[0]);
    for (int which = 0; which < QUERIES + 3; which++) {
        for (unsigned questions = 1; questions <= (which < QUERIES ? 1 : 2); questions++) {
            warm_up();
            v.kept = v.size / 3;
            v.questions_left = questions;
            upw_set_interrupt(&(upw_interrupt){cut_at_a_question, &v});
            upw_status rc = which < QUERIES ? try_query(which) : rewrite(which - QUERIES);
            upw_set_interrupt(NULL);
            FAILS(rc, UPW_CORRUPT, "");
            restore(&v);
            shop_reopen(&stocked);
            expect_model();
        }
    }
    free(v.content);
}

static void *cut_soon(void *context) {
    victim *v = context;
    usleep(v->delay_us);
    cut(v);
    v->is_cut = true;
    return NULL;
}

static void a_cut_at_any_moment_is_survived(void **state) {
    (void)state;
    uint64_t random = test_setting("UPWELL_SEED", 1);
    for (uint64_t round = 0; round < test_setting("UPWELL_ROUNDS", 25); round++) {
        victim v = choose(files[round % COUNT_OF(files)]);
        warm_up();
        v.kept = random_below(&random, v.size - 8);
        v.delay_us = (unsigned)random_below(&random, 2000);
        int which = (int)(round / COUNT_OF(files) % QUERIES);
        pthread_t cutter;
        assert_int_equal(pthread_create(&cutter, NULL, cut_soon, &v), 0);
        upw_status rc = UPW_OK;
        for (bool was_cut = false; rc == UPW_OK && !was_cut;) {
            was_cut = v.is_cut;
            rc = try_query(which);
        }
        pthread_join(cutter, NULL);
        FAILS(rc, UPW_CORRUPT, CUT_SHORT);
        restore(&v);
        free(v.content);
    }
}

static void a_batch_that_was_handed_out_stays_safe_to_read(void **state) {
    (void)state;
    victim v = choose(files[0]);
    shop_reopen(&stocked);
    upw_cursor *cursor;
    upw_batch *rows, *none;
    OK(upw_run(stocked.table, NULL, &cursor, &test_err));
    OK(upw_cursor_next(cursor, &rows, &test_err));
    cut(&v);
    for (size_t row = 0; row < upw_batch_rows(rows); row++) {
        upw_value title = cell(rows, "title", row); /* It was decoded, and the key is in place. */
        assert_int_equal(title.as.bytes.size, strlen(stocked.products[row].title));
        assert_memory_equal(title.as.bytes.data, stocked.products[row].title, title.as.bytes.size);
        assert_int_equal(cell(rows, "id", row).as.integer, 0);
    }
    FAILS(upw_cursor_next(cursor, &none, &test_err), UPW_CORRUPT, CUT_SHORT);
    FAILS(upw_upsert(stocked.table, rows, NULL, NULL, &test_err), UPW_CORRUPT, CUT_SHORT);
    upw_batch_free(rows);
    upw_cursor_free(cursor);
    restore(&v);
    shop_reopen(&stocked);
    expect_model();
    free(v.content);
}

static void a_sidecar_is_built_again_by_the_next_handle(void **state) {
    (void)state;
    for (size_t f = 1; f < COUNT_OF(files); f++) {
        victim v = choose(files[f]);
        warm_up();
        cut(&v);
        FAILS(try_query(SCAN), UPW_CORRUPT, "open the table again");
        warm_up();
        OK(upw_wait_for_indexes(stocked.table, &test_err));
        expect_model();
        free(v.content);
    }
}

static void a_fault_in_another_mapping_still_ends_the_process(void **state) {
    (void)state;
    victim v = choose(files[0]);
    warm_up();
    store_path path = store_join(test_directory(), "empty");
    pid_t child = fork();
    if (child == 0) {
        int file = open(path.text, O_RDWR | O_CREAT, 0600);
        _exit(*(volatile char *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS);
    free(v.content);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_later_call_fails_and_names_the_file),
        cmocka_unit_test(a_lookup_is_never_fooled_by_zeros),
        cmocka_unit_test(a_call_in_progress_neither_gives_nor_stores_zeros),
        cmocka_unit_test(a_cut_at_any_moment_is_survived),
        cmocka_unit_test(a_batch_that_was_handed_out_stays_safe_to_read),
        cmocka_unit_test(a_sidecar_is_built_again_by_the_next_handle),
        cmocka_unit_test(a_fault_in_another_mapping_still_ends_the_process),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, stock, close_shop);
}
