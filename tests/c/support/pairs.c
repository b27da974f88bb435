#include "support/pairs.h"

#include <stdio.h>

#include "support/model.h"

#define PAIR_COLUMNS "id int64, v int64"

void pairs_init(pairs *p, const char *columns, uint64_t seed) {
    *p = (pairs){sim_disk_new(seed)};
    upw_schema *parsed;
    OK(upw_schema_parse(columns ? columns : PAIR_COLUMNS, &parsed, &test_err));
    upw_create_options options = {sizeof options, (const char *[]){"id"}, 1};
    OK(sim_create_table(p->disk, parsed, &options));
    upw_schema_free(parsed);
    OK(pairs_restart(p));
}

void pairs_free(pairs *p) {
    actor_close(&p->writer);
    actor_close(&p->other);
    sim_disk_free(p->disk);
}

int pairs_set_up(void **state) {
    static pairs p;
    pairs_init(&p, NULL, test_setting("UPWELL_SEED", 1));
    *state = &p;
    return 0;
}

int pairs_tear_down(void **state) {
    pairs_free(*state);
    return 0;
}

upw_table *pairs_open_other(pairs *p, upw_open_options options) {
    options.manual_maintenance = true;
    OK(actor_close(&p->other));
    OK(actor_open(p->disk, options, &p->other));
    return p->other.table;
}

upw_status pairs_restart(pairs *p) {
    if (p->writer.table) actor_kill(&p->writer);
    return actor_open(p->disk, (upw_open_options){.manual_maintenance = true}, &p->writer);
}

upw_batch *one_row(const char *columns, integers values) {
    upw_schema *parsed;
    upw_builder *b;
    upw_batch *row;
    OK(upw_schema_parse(columns, &parsed, &test_err));
    OK(upw_builder_new(parsed, &b, &test_err));
    for (size_t i = 0; i < COUNT_OF(values.at) && upw_builder_child(b, i); i++)
        OK(upw_builder_append(upw_builder_child(b, i), upw_int(values.at[i]), &test_err));
    OK(upw_builder_end(b, &test_err));
    OK(upw_builder_finish(b, &row, &test_err));
    upw_builder_free(b);
    upw_schema_free(parsed);
    return row;
}

upw_status put_pair_with(upw_table *t, int64_t id, int64_t v, upw_write_options options,
                         upw_write_result *result) {
    options.struct_size = sizeof options;
    upw_batch *row = one_row(PAIR_COLUMNS, (integers){{id, v}});
    upw_status rc = upw_upsert(t, row, &options, result, &test_err);
    upw_batch_free(row);
    return rc;
}

upw_status put_pair_at(upw_table *t, int64_t id, int64_t v, upw_durability durability) {
    return put_pair_with(t, id, v, (upw_write_options){.durability = durability}, NULL);
}

upw_status put_pair(upw_table *t, int64_t id, int64_t v) {
    return put_pair_at(t, id, v, UPW_DURABILITY_SYNC);
}

upw_status delete_pair(upw_table *t, int64_t id) {
    upw_batch *key = one_row(PAIR_COLUMNS, (integers){{id, 0}});
    upw_status rc = upw_delete_keys(t, key, NULL, NULL, &test_err);
    upw_batch_free(key);
    return rc;
}

void expect_pairs_in(upw_table *t, upw_tiers tiers, const char *wanted) {
    upw_query query = {sizeof query, tiers, .order_by = &(upw_order){"id"}, .order_by_count = 1};
    upw_batch *rows = collect_rows(t, &query);
    char text[1024] = "", *to = text;
    assert_in_range(upw_batch_rows(rows), 0, 16);
    for (size_t row = 0; row < upw_batch_rows(rows); row++) {
        for (size_t i = 0; upw_batch_column(rows, i); i++) {
            upw_value value = upw_array_value(upw_batch_column(rows, i), row);
            if (row || i) *to++ = " =,"[MIN(i, 2)];
            to += value.kind ? sprintf(to, "%d", (int)value.as.integer) : sprintf(to, "null");
        }
    }
    upw_batch_free(rows);
    assert_string_equal(text, wanted);
}

void expect_pairs(upw_table *t, const char *wanted) {
    expect_pairs_in(t, UPW_TIERS_AUTO, wanted);
}
