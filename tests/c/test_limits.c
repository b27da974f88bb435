/* Each stated limit is refused through the public API under a cap on memory and on processor time,
 * and no path in a manifest leads outside its table. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "api/handles.h"
#include "lance/commit.h"
#include "support/pairs.h"

enum { CAP_BYTES = 32 << 20, CAP_SECONDS = 10 };

static size_t allocated;

static void *capped_reallocate(void *memory, size_t size) {
    size_t before = malloc_usable_size(memory);
    void *moved = size <= CAP_BYTES - (allocated - before) ? realloc(memory, size) : NULL;
    if (moved) allocated += malloc_usable_size(moved) - before;
    return moved;
}

static void *capped_allocate(size_t size) {
    return capped_reallocate(NULL, size);
}

static void capped_release(void *memory) {
    allocated -= malloc_usable_size(memory);
    free(memory);
}

/* SIGPROF ends the program. */
static int start_clock(void **state) {
    (void)state;
    return setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CAP_SECONDS}, NULL);
}

/* Text of the caller's own, outside the cap. A # in `item` is its number. */
static char *repeated(const char *first, const char *item, int count, const char *last) {
    char *text = malloc(strlen(first) + (strlen(item) + 8) * (size_t)count + strlen(last) + 1);
    char *to = stpcpy(text, first);
    for (int i = 0; i < count; i++)
        for (const char *c = item; *c; c++) to += *c == '#' ? sprintf(to, "%d", i) : (*to = *c, 1);
    stpcpy(to, last);
    return text;
}

static upw_status create_keyed(const char *columns, const upw_create_options *how,
                               upw_table **out) {
    upw_schema *parsed;
    TRY(upw_schema_parse(columns, &parsed, &test_err));
    upw_open_options options = {sizeof options, .manual_maintenance = true};
    upw_status rc = upw_create("memory://limits", parsed, how, &options, out, &test_err);
    upw_schema_free(parsed);
    return rc;
}

static upw_status create(const char *columns, upw_table **out) {
    upw_create_options how = {sizeof how, (const char *[]){"id"}, 1};
    return create_keyed(columns, &how, out);
}

static void close_empty(upw_table *t) {
    uint64_t rows, version;
    OK(upw_count(t, NULL, &rows, &test_err));
    OK(upw_table_version(t, &version, &test_err));
    assert_true(rows == 0 && version == 1);
    OK(upw_close(t, &test_err));
}

static void columns_are_limited(void **state) {
    (void)state;
    upw_table *t;
    char *million = repeated("id int64", ", c# int8", 1000000, "");
    char *most = repeated("id int64", ", c# int8", UPW_MAX_FIELDS - 1, "");
    FAILS(create(million, &t), UPW_LIMIT, "16384");
    upw_schema *more;
    OK(upw_schema_parse(most + strlen("id int64, "), &more, &test_err));
    OK(create("id int64, a int8, b int8", &t));
    FAILS(upw_add_columns(t, NULL, more, &test_err), UPW_LIMIT, "16384");
    close_empty(t);
    upw_schema_free(more);

    char names[UPW_MAX_KEY_COLUMNS + 1][8];
    const char *key[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) sprintf((char *)(key[i] = names[i]), "c%zu", i);
    upw_create_options how = {sizeof how, key, COUNT_OF(key)};
    FAILS(create_keyed(most, &how, &t), UPW_LIMIT, "16 columns");
    free(million);
    free(most);
}

static void nesting_is_limited(void **state) {
    (void)state;
    static const char *const openings[] = {"list<", "struct<a ", "map<int8, "};
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        upw_table *t;
        char *deep = repeated("id int64, c ", openings[i], 1000000, "int8");
        FAILS(create(deep, &t), UPW_LIMIT, "32 deep");
        free(deep);
    }
}

static void dimensions_are_limited(void **state) {
    (void)state;
    static float origin[UPW_MAX_DIMENSION + 1];
    upw_table *t;
    upw_cursor *cursor;
    OK(create("id int64, most vector(65536), v vector(65537)", &t));
    upw_vector_search near = {sizeof near, .vectors = origin, .dimension = COUNT_OF(origin)};
    upw_query query = {sizeof query, .near = &near};
    FAILS(upw_run(t, &query, &cursor, &test_err), UPW_LIMIT, "65536");
    FAILS(upw_create_index(t, &(upw_index){sizeof(upw_index), UPW_INDEX_VECTOR, "v"}, &test_err),
          UPW_LIMIT, "65536");
    near.dimension--;
    OK(upw_run(t, &query, &cursor, &test_err));
    upw_cursor_free(cursor);
    close_empty(t);
}

/* ---- Large batches, over zeros that take no memory ---- */

static const size_t zeros_bytes = (size_t)16 << 30;
static const void *zeros;

static void forget_array(struct ArrowArray *a) {
    a->release = NULL;
}

/* Rows of "id int64", and of "b large_binary" too if `offsets` is given. */
static upw_status import_rows(int64_t rows, const int64_t *offsets, upw_batch **out) {
    static const void *none[1], *id_buffers[2], *b_buffers[3];
    static struct ArrowArray id, b, *children[] = {&id, &b};
    id_buffers[1] = b_buffers[2] = zeros;
    b_buffers[1] = offsets;
    id = (struct ArrowArray){rows, .n_buffers = 2, .buffers = id_buffers, .release = forget_array};
    b = (struct ArrowArray){rows, .n_buffers = 3, .buffers = b_buffers, .release = forget_array};
    struct ArrowArray all = {rows,
                             .n_buffers = 1,
                             .n_children = offsets ? 2 : 1,
                             .buffers = none,
                             .children = children,
                             .release = forget_array};
    upw_schema *parsed;
    struct ArrowSchema type;
    OK(upw_schema_parse(offsets ? "id int64, b large_binary" : "id int64", &parsed, &test_err));
    OK(upw_schema_export(parsed, &type, &test_err));
    upw_status rc = upw_batch_import(&type, &all, out, &test_err);
    type.release(&type);
    upw_schema_free(parsed);
    return rc;
}

static upw_status upsert_rows(upw_table *t, int64_t rows, const int64_t *offsets,
                              upw_write_options options) {
    upw_batch *batch;
    options.struct_size = sizeof options;
    TRY(import_rows(rows, offsets, &batch));
    upw_status rc = upw_upsert(t, batch, &options, NULL, &test_err);
    upw_batch_free(batch);
    return rc;
}

static void values_are_limited(void **state) {
    (void)state;
    static const int64_t most[] = {0, 1, 1 + UPW_MAX_VALUE_BYTES},
                         more[] = {0, 1, 2 + UPW_MAX_VALUE_BYTES};
    upw_table *t;
    FAILS(create("id int64, v vector(2000000000)", &t), UPW_LIMIT, "512 MiB");
    OK(create("id int64, b large_binary", &t));
    OK(upsert_rows(t, 2, most, (upw_write_options){.check_only = true}));
    FAILS(upsert_rows(t, 2, more, (upw_write_options){0}), UPW_LIMIT, "column 'b', row 1");
    FAILS(upsert_rows(t, 2, more, (upw_write_options){.use_lsm = UPW_LSM_BYPASS}), UPW_LIMIT,
          "512 MiB");
    close_empty(t);
}

static void batches_are_limited(void **state) {
    (void)state;
    const int64_t each = 400 << 20, offsets[] = {0, each, 2 * each, 3 * each};
    upw_write_spec buckets = {sizeof buckets, UPW_SHARD_BUCKET, "id", 4};
    upw_table *t;
    for (int sharded = 0; sharded < 2; sharded++) {
        upw_create_options how = {sizeof how, (const char *[]){"id"}, 1, sharded ? &buckets : NULL};
        OK(create_keyed("id int64, b large_binary", &how, &t));
        FAILS(upsert_rows(t, 3, offsets, (upw_write_options){0}), UPW_LIMIT, "1024 MiB");
        FAILS(upsert_rows(t, UPW_MAX_BATCH_ROWS + 1, NULL, (upw_write_options){0}), UPW_LIMIT,
              "1073741824 rows");
        close_empty(t);
    }
    OK(create("id int64, v vector(65536)", &t));
    FAILS(upsert_rows(t, 1100000, NULL, (upw_write_options){0}), UPW_LIMIT, "column 'v'");
    close_empty(t);
}

static void filters_are_limited(void **state) {
    (void)state;
    char *wide = malloc(UPW_MAX_FILTER_BYTES + 2);
    stpcpy((char *)memset(wide, ' ', UPW_MAX_FILTER_BYTES) + UPW_MAX_FILTER_BYTES, "1");
    struct {
        char *where;
        const char *message;
    } cases[] = {{wide, "67108864 bytes"},
                 {repeated("", "(", 1000000, "id"), "200 deep"},
                 {repeated("", "NOT ", 1000000, "id"), "200 deep"},
                 {repeated("", "abs(", 1000000, "id"), "200 deep"},
                 {repeated("id", " + id", 1000000, " > 0"), "800 operators"}};
    upw_table *t;
    OK(create("id int64", &t));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t rows;
        upw_query query = {sizeof query, .where = cases[i].where};
        FAILS(upw_count(t, &query, &rows, &test_err), UPW_LIMIT, cases[i].message);
        FAILS(upw_delete_where(t, query.where, NULL, NULL, &test_err), UPW_LIMIT, cases[i].message);
        free(cases[i].where);
    }
    close_empty(t);
}

/* ---- Paths ---- */

static upw_table *create_on_disk(const char *directory, const char *name, store **st) {
    store_path uri = store_join(directory, "%s", name);
    upw_schema *parsed;
    upw_table *t;
    upw_create_options how = {sizeof how, (const char *[]){"id"}, 1};
    upw_open_options options = {sizeof options, .manual_maintenance = true};
    OK(upw_schema_parse("id int64, v int64", &parsed, &test_err));
    OK(upw_create(uri.text, parsed, &how, &options, &t, &test_err));
    OK(store_open(uri.text, env_system(), st, &test_err));
    upw_schema_free(parsed);
    return t;
}

/* The file is there, and is a sound one of the right columns, so only its path is wrong. */
static void a_data_file_outside_the_table_is_not_read_or_removed(void **state) {
    (void)state;
    const char *directory = test_directory();
    store *theirs, *ours;
    manifest *source, *base;
    upw_table *t = create_on_disk(directory, "theirs.lance", &theirs);
    OK(put_pair(t, 1, 10));
    OK(upw_checkpoint(t, &test_err));
    OK(upw_close(t, &test_err));
    OK(manifest_load_latest(theirs, "", &source, &test_err));
    data_file_ref file = source->fragments->files[0];
    store_path paths[] = {store_join("../../theirs.lance/data", "%s", file.path),
                          store_join(theirs->uri, "data/%s", file.path)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        t = create_on_disk(directory, "ours.lance", &ours);
        OK(put_pair_with(t, 2, 20, (upw_write_options){.use_lsm = UPW_LSM_BYPASS}, NULL));
        OK(upw_close(t, &test_err));
        OK(manifest_load_latest(ours, "", &base, &test_err));
        file.path = paths[i].text;
        change c = {CHANGE_APPEND, .added = &(fragment_info){0, 1, &file, 1}, .added_count = 1};
        OK(commit_change(ours, env_system(), "", base, &c, true, NULL, &test_err));
        FAILS(upw_open(ours->uri, NULL, &t, &test_err), UPW_INVALID, "within the table");

        char *report;
        OK(upw_repair(ours->uri, NULL, NULL, &report, &test_err));
        assert_non_null(strstr(report, "within the table"));
        upw_free(report);
        OK(upw_open(ours->uri,
                    &(upw_open_options){sizeof(upw_open_options), .manual_maintenance = true}, &t,
                    &test_err));
        expect_pairs(t, "2=20");
        OK(collect_all_garbage(t, &test_err));
        OK(upw_close(t, &test_err));
        OK(upw_drop_table(ours->uri, NULL, &test_err));
        manifest_unref(base);
        store_unref(ours);
    }
    OK(upw_open(theirs->uri, NULL, &t, &test_err));
    expect_pairs(t, "1=10");
    OK(upw_close(t, &test_err));
    manifest_unref(source);
    store_unref(theirs);
}

#define CAPPED(test) cmocka_unit_test_setup(test, start_clock)

int main(int argc, char **argv) {
    zeros = mmap(NULL, zeros_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (zeros == MAP_FAILED) return 1;
    upw_set_allocator(&(upw_allocator){capped_allocate, capped_reallocate, capped_release});
    const struct CMUnitTest tests[] = {
        CAPPED(columns_are_limited),
        CAPPED(nesting_is_limited),
        CAPPED(dimensions_are_limited),
        CAPPED(values_are_limited),
        CAPPED(batches_are_limited),
        CAPPED(filters_are_limited),
        CAPPED(a_data_file_outside_the_table_is_not_read_or_removed),
    };
    return RUN_TESTS(tests, argc, argv);
}
