/* Lookups, counts and scans, checked against the model. */
#include <stdlib.h>
#include <string.h>

#include "support/model.h"

upw_batch *collect_rows(upw_table *t, const upw_query *query) {
    upw_cursor *cursor;
    upw_batch *rows;
    OK(upw_run(t, query, &cursor, &test_err));
    OK(upw_cursor_collect(cursor, &rows, &test_err));
    upw_cursor_free(cursor);
    return rows;
}

static void expect_cells(int key, unsigned slots, const model_row *got, const model_row *wanted) {
    bool same = got->live == wanted->live;
    for (model_slot slot = 0; slot < SLOTS; slot++)
        same &= !(slots & SLOT_BIT(slot)) || got->cells[slot] == wanted->cells[slot];
    if (!same)
        fail_msg("key %d: the table has (%s), the model (%s)", key, model_row_text(got).text,
                 model_row_text(wanted).text);
}

int expect_model_row(const model *m, unsigned slots, const upw_batch *batch, size_t row) {
    model_row got = model_decode(m, slots, batch, row);
    int key = model_key_of(m, &got);
    expect_cells(key, slots, &got, &m->rows[key]);
    return key;
}

bool model_has_columns_of(const model *m, upw_table *t) {
    upw_schema *columns;
    OK(upw_table_schema(t, &columns, &test_err));
    const upw_field *root = upw_schema_root(columns);
    bool same = upw_field_child_count(root) == (size_t)__builtin_popcount(model_columns(m));
    size_t position;
    for (model_slot slot = 0; slot < SLOTS; slot++)
        same &= !m->names[slot] || upw_field_find(root, m->names[slot], &position, NULL) == UPW_OK;
    upw_schema_free(columns);
    return same;
}

void model_read_all(const model *m, upw_table *t, upw_tiers tiers, model_row rows[MODEL_KEYS]) {
    upw_batch *all =
        collect_rows(t, &(upw_query){.struct_size = sizeof(upw_query), .tiers = tiers});
    memset(rows, 0, sizeof m->rows);
    for (size_t i = 0; i < upw_batch_rows(all); i++) {
        model_row row = model_decode(m, model_columns(m), all, i);
        int key = model_key_of(m, &row);
        if (rows[key].live) fail_msg("a scan gives key %d twice", key);
        rows[key] = row;
    }
    upw_batch_free(all);
}

void model_check_all(const model *m, upw_table *t, upw_tiers tiers) {
    model_row rows[MODEL_KEYS];
    model_read_all(m, t, tiers, rows);
    for (int key = 0; key < MODEL_KEYS; key++)
        expect_cells(key, model_columns(m), &rows[key], &m->rows[key]);
}

typedef struct projection {
    unsigned slots;
    const char *names[SLOTS];
    size_t count;
} projection;

static projection random_projection(uint64_t *seed, const model *m, unsigned required) {
    projection p = {.slots = (model_columns(m) & (unsigned)random_next(seed)) | required};
    for (int slot = SLOTS - 1; slot >= 0; slot--)
        if (p.slots & SLOT_BIT(slot)) p.names[p.count++] = m->names[slot];
    return p;
}

static void expect_width(const upw_batch *batch, const projection *p) {
    assert_int_equal(upw_field_child_count(upw_schema_root(upw_batch_schema(batch))), p->count);
}

static void check_get(uint64_t *seed, const model *m, upw_table *t) {
    int key = (int)random_below(seed, MODEL_KEYS);
    model_row blank = model_blank_row(m, key);
    model_text rooms[2];
    upw_value values[] = {model_value(m, SLOT_ID, blank.cells[SLOT_ID], &rooms[0]),
                          model_value(m, SLOT_REGION, blank.cells[SLOT_REGION], &rooms[1])};
    projection p = random_projection(seed, m, SLOT_BIT(SLOT_NUMBER));
    upw_get_options options = {sizeof options, .select = p.names, .select_count = p.count};
    upw_batch *found;
    upw_key_state state;
    OK(upw_get(t, values, 1 + (m->key_kind == KEY_COMPOSITE), &options, &found, &state, &test_err));
    model_row got = found ? model_decode(m, p.slots, found, 0) : (model_row){0};
    expect_cells(key, p.slots, &got, &m->rows[key]);
    assert_int_equal(state == UPW_KEY_LIVE, got.live);
    if (found) expect_width(found, &p);
    upw_batch_free(found);
}

static void check_get_many(uint64_t *seed, const model *m, upw_table *t) {
    model_row asked[MODEL_KEYS];
    upw_key_state states[MODEL_KEYS];
    size_t count = random_below(seed, MODEL_KEYS), next = 0;
    for (size_t i = 0; i < count; i++)
        asked[i] = model_blank_row(m, (int)random_below(seed, MODEL_KEYS));
    upw_batch *keys = model_batch(m, model_key_columns(m), asked, count), *found;
    OK(upw_get_many(t, keys, NULL, &found, states, &test_err));
    for (size_t i = 0; i < count; i++) {
        int key = model_key_of(m, &asked[i]);
        assert_int_equal(states[i] == UPW_KEY_LIVE, m->rows[key].live);
        if (m->rows[key].live)
            assert_int_equal(expect_model_row(m, model_columns(m), found, next++), key);
    }
    assert_int_equal(upw_batch_rows(found), next);
    upw_batch_free(found);
    upw_batch_free(keys);
}

static int compare_ranks(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static int32_t rank_of(const model_row *row, const upw_order *order) {
    int32_t cell = row->cells[SLOT_NUMBER];
    if (cell == NULL_CELL) return order->nulls_first ? -1000000 : 1000000;
    return order->descending ? -cell : cell;
}

static void check_scan(uint64_t *seed, const model *m, upw_table *t) {
    model_filter where = random_filter(seed, m);
    projection p = random_projection(seed, m, model_key_columns(m));
    upw_order order = {m->names[SLOT_NUMBER]};
    order.descending = one_in(seed, 2);
    order.nulls_first = one_in(seed, 2);
    upw_query query = {sizeof query, .where = filter_sql(&where), .select = p.names,
                       .select_count = p.count, .order_by = &order};
    query.order_by_count = one_in(seed, 3);
    query.batch_rows = (uint32_t)random_below(seed, 8);
    query.has_limit = one_in(seed, 2);
    query.limit = query.has_limit ? random_below(seed, 12) : 0;
    query.offset = one_in(seed, 3) ? random_below(seed, 12) : 0;

    int32_t ranks[MODEL_KEYS];
    uint64_t passing = 0, counted;
    for (int key = 0; key < MODEL_KEYS; key++)
        if (filter_passes(&where, &m->rows[key])) ranks[passing++] = rank_of(&m->rows[key], &order);
    qsort(ranks, passing, sizeof *ranks, compare_ranks);
    uint64_t wanted = passing - MIN(passing, query.offset);
    if (query.has_limit) wanted = MIN(wanted, query.limit);

    upw_batch *rows = collect_rows(t, &query);
    OK(upw_count(t, &query, &counted, &test_err));
    if (upw_batch_rows(rows) != wanted || counted != wanted)
        fail_msg("where %s: %zu rows and a count of %zu, not %zu", where.sql.text,
                 upw_batch_rows(rows), (size_t)counted, (size_t)wanted);
    expect_width(rows, &p);
    bool seen[MODEL_KEYS] = {0};
    for (size_t i = 0; i < wanted; i++) {
        int key = expect_model_row(m, p.slots, rows, i);
        assert_true(filter_passes(&where, &m->rows[key]) && !seen[key]);
        seen[key] = true;
        if (query.order_by_count)
            assert_int_equal(rank_of(&m->rows[key], &order), ranks[query.offset + i]);
    }
    upw_batch_free(rows);
}

void model_check_read(uint64_t *seed, const model *m, upw_table *t) {
    static void (*const checks[])(uint64_t *, const model *, upw_table *) = {
        check_get,  check_get_many,          check_scan,
        check_scan, model_check_text_search, model_check_vector_search};
    checks[random_below(seed, COUNT_OF(checks))](seed, m, t);
}
