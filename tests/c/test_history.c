/* Overwrites, and the base table's versions and tags. */
#include <jansson.h>

#include "support/pairs.h"

#define COLUMNS "id int64, v int64"

static upw_status overwrite(upw_table *t, const char *columns, integers values,
                            upw_write_options options, upw_write_result *result) {
    upw_batch *row = one_row(columns, values);
    options.struct_size = sizeof options;
    upw_status rc = upw_overwrite(t, row, &options, result, &test_err);
    upw_batch_free(row);
    return rc;
}

static uint64_t version_of(upw_table *t) {
    uint64_t version;
    OK(upw_table_version(t, &version, &test_err));
    return version;
}

/* Puts the pair in the base table, and gives the version that has it. */
static uint64_t commit_pair(upw_table *t, int64_t id, int64_t v) {
    OK(put_pair(t, id, v));
    OK(upw_checkpoint(t, &test_err));
    return version_of(t);
}

static json_t *listed(upw_status (*list)(upw_table *, char **, upw_error *), upw_table *t) {
    char *text;
    OK(list(t, &text, &test_err));
    json_t *parsed = json_loads(text, 0, NULL);
    upw_free(text);
    assert_true(json_is_array(parsed));
    return parsed;
}

static json_int_t number(const json_t *object, const char *name) {
    assert_true(json_is_integer(json_object_get(object, name)));
    return json_integer_value(json_object_get(object, name));
}

/* -1 if the version is not listed. */
static json_int_t rows_at(upw_table *t, uint64_t version) {
    json_t *versions = listed(upw_list_versions, t);
    json_int_t rows = -1, previous = 0;
    for (size_t i = 0; i < json_array_size(versions); i++) {
        const json_t *each = json_array_get(versions, i);
        assert_true(number(each, "version") > previous && number(each, "timestamp_ms") > 0);
        previous = number(each, "version");
        if (previous == (json_int_t)version) rows = number(each, "rows");
    }
    json_decref(versions);
    return rows;
}

/* Takes `wanted` over. */
static void expect_tags(upw_table *t, json_t *wanted) {
    json_t *tags = listed(upw_list_tags, t);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        json_t *each = json_array_get(tags, i);
        assert_true(json_integer_value(json_object_get(each, "manifest_bytes")) > 0);
        json_object_del(each, "manifest_bytes");
    }
    assert_true(json_equal(tags, wanted));
    json_decref(tags);
    json_decref(wanted);
}

static json_t *tag(const char *name, uint64_t version) {
    return json_pack("{ss sI}", "name", name, "version", (json_int_t)version);
}

static void stock_every_tier(upw_table *t) {
    commit_pair(t, 1, 10);
    OK(put_pair(t, 2, 20));
    OK(upw_flush(t, &test_err));
    OK(put_pair(t, 3, 30));
}

static void an_overwrite_replaces_the_rows_of_every_tier(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    stock_every_tier(t);
    FAILS(overwrite(t, "id int64, w int64", (integers){{2, 1}}, (upw_write_options){0}, NULL),
          UPW_INVALID, "w");
    OK(overwrite(t, COLUMNS, (integers){{2, 1}}, (upw_write_options){.check_only = true}, NULL));
    expect_pairs(t, "1=10 2=20 3=30");

    upw_write_result result = {sizeof result};
    OK(overwrite(t, COLUMNS, (integers){{2, 21}}, (upw_write_options){0}, &result));
    assert_int_equal(result.deleted, 3);
    assert_int_equal(result.inserted, 1);
    expect_pairs(t, "2=21");
    OK(pairs_restart(p));
    OK(upw_checkpoint(p->writer.table, &test_err));
    expect_pairs_in(p->writer.table, UPW_TIERS_BASE, "2=21");
}

static void an_overwrite_of_the_base_table_is_one_version(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    stock_every_tier(t);
    OK(upw_unset_write_spec(t, &test_err));
    uint64_t before = version_of(t);
    upw_write_result result = {sizeof result};
    OK(overwrite(t, COLUMNS, (integers){{9, 90}}, (upw_write_options){0}, &result));
    assert_int_equal(result.version, before + 1);
    assert_int_equal(rows_at(t, before), 3);
    assert_int_equal(rows_at(t, before + 1), 1);
    expect_pairs(t, "9=90");
    expect_pairs(pairs_open_other(p, (upw_open_options){.version = before}), "1=10 2=20 3=30");
}

static void a_power_loss_leaves_an_overwrite_whole_or_undone(void **state) {
    (void)state;
    for (upw_lsm_use use = UPW_LSM_REQUIRED; use <= UPW_LSM_BYPASS; use++) {
        bool fired = true;
        for (uint64_t n = 1; fired; n++) {
            pairs p;
            pairs_init(&p, NULL, n);
            stock_every_tier(p.writer.table);
            sim_inject(p.writer.store, SIM_POWER_LOSS, SIM_ANY, n);
            upw_status rc = overwrite(p.writer.table, COLUMNS, (integers){{9, 90}},
                                      (upw_write_options){.use_lsm = use}, NULL);
            fired = sim_fault_fired(p.writer.store);
            OK(pairs_restart(&p));
            uint64_t rows;
            OK(upw_count(p.writer.table, NULL, &rows, &test_err));
            expect_pairs(p.writer.table, rc == UPW_OK || rows == 1 ? "9=90" : "1=10 2=20 3=30");
            pairs_free(&p);
        }
    }
}

static void a_tag_keeps_its_version_until_it_is_dropped(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    uint64_t first = commit_pair(t, 1, 10), second = commit_pair(t, 2, 20);
    commit_pair(t, 1, 11);
    OK(upw_create_tag(t, "v1.0", first, &test_err));
    OK(pairs_restart(p));
    t = p->writer.table;
    OK(collect_all_garbage(t, &test_err));
    assert_int_equal(rows_at(t, first), 1);
    assert_int_equal(rows_at(t, second), -1);
    upw_table *old = pairs_open_other(p, (upw_open_options){.version = first});
    expect_pairs_in(old, UPW_TIERS_BASE, "1=10");

    OK(upw_drop_tag(t, "v1.0", &test_err));
    OK(collect_all_garbage(t, &test_err));
    assert_int_equal(rows_at(t, first), -1);
}

static void tags_are_listed_moved_and_refused(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    uint64_t first = commit_pair(t, 1, 10), second = commit_pair(t, 2, 20);
    expect_tags(t, json_array());
    OK(upw_create_tag(t, "b", first, &test_err));
    OK(upw_create_tag(t, "a", first, &test_err));
    OK(upw_move_tag(t, "b", second, &test_err));

    FAILS(upw_create_tag(t, "a", second, &test_err), UPW_EXISTS, "\"a\"");
    FAILS(upw_move_tag(t, "c", first, &test_err), UPW_NOT_FOUND, "\"c\"");
    FAILS(upw_drop_tag(t, "c", &test_err), UPW_NOT_FOUND, "\"c\"");
    FAILS(upw_move_tag(t, "a", 99, &test_err), UPW_NOT_FOUND, "99");
    FAILS(upw_create_tag(t, "c", 0, &test_err), UPW_NOT_FOUND, "version 0");
    FAILS(upw_create_tag(t, NULL, first, &test_err), UPW_INVALID, "name");
    const char *const bad[] = {"", "../x", "a/b", ".a", "a.", "a..b", "a.lock", "a b", "é"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        FAILS(upw_create_tag(t, bad[i], first, &test_err), UPW_INVALID, "a tag's name");
    upw_table *reader = pairs_open_other(p, (upw_open_options){.read_only = true});
    FAILS(upw_drop_tag(reader, "a", &test_err), UPW_INVALID, "read");
    expect_tags(reader, json_pack("[oo]", tag("a", first), tag("b", second)));
}

static void a_tag_of_the_checked_out_version_lacks_the_fresh_rows(void **state) {
    pairs *p = *state;
    upw_table *t = p->writer.table;
    uint64_t first = commit_pair(t, 1, 10), current = commit_pair(t, 2, 20);
    OK(put_pair(t, 3, 30));
    OK(upw_set_tag(t, "a", current, current, false, &test_err));
    OK(upw_set_tag(t, "b", first, current, false, &test_err));
    OK(upw_set_tag(t, "b", current, current, true, &test_err));
    expect_tags(t, json_pack("[oo]", tag("a", current), tag("b", current)));
    assert_int_equal(version_of(t), current);

    OK(upw_set_tag(t, "b", current, first, true, &test_err));
    expect_tags(t, json_pack("[oo]", tag("a", current), tag("b", version_of(t))));
    assert_int_equal(rows_at(t, version_of(t)), 3);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        WITH_PAIRS(an_overwrite_replaces_the_rows_of_every_tier),
        WITH_PAIRS(an_overwrite_of_the_base_table_is_one_version),
        cmocka_unit_test(a_power_loss_leaves_an_overwrite_whole_or_undone),
        WITH_PAIRS(a_tag_keeps_its_version_until_it_is_dropped),
        WITH_PAIRS(tags_are_listed_moved_and_refused),
        WITH_PAIRS(a_tag_of_the_checked_out_version_lacks_the_fresh_rows),
    };
    return RUN_TESTS(tests, argc, argv);
}
