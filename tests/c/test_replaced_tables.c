/* A handle whose table leaves its path: by a move, a symbolic link, or removal. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/store.h"
#include "support/pairs.h"

#define GONE "dropped, moved or replaced"

static const upw_open_options manual = {sizeof manual, UPW_DURABILITY_OS,
                                        .manual_maintenance = true, .busy_timeout_ms = -1};

static upw_table *open_at(const char *path) {
    upw_table *t;
    OK(upw_open(path, &manual, &t, &test_err));
    return t;
}

/* Whatever their value, two of these have the same versions and the same log positions. */
static void make(const char *path, bool keyed, int64_t value) {
    upw_schema *columns;
    upw_table *t;
    upw_create_options key = {sizeof key, (const char *[]){"id"}, 1};
    OK(upw_schema_parse("id int64, v int64", &columns, &test_err));
    OK(upw_create(path, columns, keyed ? &key : NULL, &manual, &t, &test_err));
    upw_batch *row = one_row("id int64, v int64", (integers){{1, value}});
    OK(upw_add(t, row, NULL, NULL, &test_err));
    upw_batch_free(row);
    OK(upw_close(t, &test_err));
    upw_schema_free(columns);
}

static upw_status set_value(upw_table *t, const char *value) {
    return upw_update(t, NULL, &(upw_setting){"v", value}, 1, NULL, NULL, &test_err);
}

static void expect_at(const char *path, const char *rows) {
    upw_table *t = open_at(path);
    expect_pairs(t, rows);
    OK(upw_close(t, &test_err));
}

static void empty_in_place(const char *path) {
    store *st;
    store_listing entries;
    OK(store_open(path, env_system(), &st, &test_err));
    OK(store_list(st, "", 0, &entries, &test_err));
    for (size_t i = 0; i < entries.count; i++)
        OK(store_remove_tree(st, entries.at[i].name, &test_err));
    store_listing_free(&entries);
    store_unref(st);
}

typedef enum { SWAP_TABLE, SWAP_FOLDER, REPOINT_LINK, EMPTY_IN_PLACE, WAYS } way;

/* Makes db/t the table with 20, and gives the old one's path if it still exists. */
static const char *replace(way how, bool keyed) {
    switch (how) {
    case SWAP_TABLE:
        assert_true(rename("blue/t", "old") == 0 && rename("green/t", "blue/t") == 0);
        return "old";
    case SWAP_FOLDER:
        assert_true(rename("blue", "old") == 0 && rename("green", "blue") == 0);
        return "old/t";
    case REPOINT_LINK:
        assert_true(unlink("db") == 0 && symlink("green", "db") == 0);
        return "blue/t";
    default:
        empty_in_place("db/t");
        make("db/t", keyed, 20);
        return NULL;
    }
}

static void set_the_scene(bool keyed) {
    assert_int_equal(chdir(test_directory()), 0);
    make("blue/t", keyed, 10);
    make("green/t", keyed, 20);
    assert_int_equal(symlink("blue", "db"), 0);
}

static void the_very_next_write_is_refused(void **state) {
    (void)state;
    for (way how = 0; how < WAYS; how++) {
        for (int keyed = 0; keyed < 2; keyed++) {
            set_the_scene(keyed);
            upw_table *writer = open_at("db/t"), *reader = open_at("db/t");
            OK(set_value(writer, "11"));
            OK(upw_confirm(writer, NULL, &test_err));
            const char *old = replace(how, keyed);
            uint64_t count;
            FAILS(keyed ? put_pair(writer, 1, 12) : set_value(writer, "12"), UPW_NOT_FOUND, GONE);
            FAILS(upw_count(reader, NULL, &count, &test_err), UPW_NOT_FOUND, GONE);
            FAILS(upw_confirm(writer, NULL, &test_err), UPW_NOT_FOUND, GONE);
            expect_at("db/t", "1=20");
            if (old) {
                upw_table *heir = open_at(old); /* The first handle no longer holds its shard. */
                expect_pairs(heir, "1=11");
                OK(set_value(heir, "13"));
                OK(upw_close(heir, &test_err));
            }
            OK(upw_close(writer, &test_err));
            OK(upw_close(reader, &test_err));
        }
    }
}

static void a_write_that_did_not_wait_is_reported_lost(void **state) {
    (void)state;
    set_the_scene(true);
    upw_table *t = open_at("db/t");
    OK(put_pair_at(t, 2, 2, UPW_DURABILITY_ASYNC));
    replace(SWAP_TABLE, true);
    FAILS(upw_close(t, &test_err), UPW_NOT_FOUND, GONE);
    expect_at("db/t", "1=20");
}

static void a_change_of_directory_moves_no_handle(void **state) {
    (void)state;
    set_the_scene(true);
    assert_int_equal(chdir("blue"), 0);
    upw_table *t = open_at("t");
    assert_int_equal(chdir("../green"), 0);
    FAILS(upw_confirm(t, "t", &test_err), UPW_NOT_FOUND, "");
    OK(put_pair(t, 1, 11));
    OK(upw_close(t, &test_err));
    expect_at("t", "1=20");
    expect_at("../blue/t", "1=11");
}

static void a_shared_handle_keeps_to_each_of_its_paths(void **state) {
    (void)state;
    set_the_scene(true);
    upw_table *t = open_at("blue/t");
    OK(upw_confirm(t, "db/t", &test_err));
    OK(put_pair(t, 1, 11));
    replace(REPOINT_LINK, true);
    FAILS(put_pair(t, 1, 12), UPW_NOT_FOUND, GONE);
    OK(upw_close(t, &test_err));
    expect_at("blue/t", "1=11");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_very_next_write_is_refused),
        cmocka_unit_test(a_write_that_did_not_wait_is_reported_lost),
        cmocka_unit_test(a_change_of_directory_moves_no_handle),
        cmocka_unit_test(a_shared_handle_keeps_to_each_of_its_paths),
    };
    return RUN_TESTS(tests, argc, argv);
}
