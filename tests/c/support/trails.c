#include "support/trails.h"

#include <stdio.h>
#include <stdlib.h>

/* An update that takes less than this has not had its turn lapse. */
#define UNBROKEN_NS (450 * NS_PER_MS)

static int64_t now_ns(const trails *all) {
    return sim_env(all->disk)->steady_ns(sim_env(all->disk));
}

void trails_init(trails *all, sim_disk *disk, uint32_t buckets) {
    *all = (trails){disk};
    upw_schema *columns;
    upw_builder *b;
    upw_batch *rows;
    actor first;
    upw_write_spec spec = {sizeof spec,
                           buckets ? UPW_SHARD_BUCKET : UPW_UNSHARDED,
                           buckets ? "id" : NULL,
                           buckets,
                           .defaults = &(upw_setting){"max_memtable_batches", "5"},
                           .default_count = 1};
    OK(upw_schema_parse("id int64, trail string", &columns, &test_err));
    OK(sim_create_table(
        disk, columns,
        &(upw_create_options){sizeof(upw_create_options), (const char *[]){"id"}, 1, &spec}));
    OK(upw_builder_new(columns, &b, &test_err));
    for (int id = 0; id < TRAIL_ROWS; id++) {
        OK(upw_builder_append(upw_builder_child(b, 0), upw_int(id), &test_err));
        OK(upw_builder_append(upw_builder_child(b, 1), upw_text(""), &test_err));
        OK(upw_builder_end(b, &test_err));
    }
    OK(upw_builder_finish(b, &rows, &test_err));
    OK(actor_open(disk, (upw_open_options){.manual_maintenance = true}, &first));
    OK(upw_upsert(first.table, rows, NULL, NULL, &test_err));
    OK(actor_close(&first));
    upw_batch_free(rows);
    upw_builder_free(b);
    upw_schema_free(columns);
}

void trails_free(trails *all) {
    mem_free(all->updates.at);
    for (int row = 0; row < TRAIL_ROWS; row++) mem_free(all->longest[row].at);
}

upw_status trails_update(trails *all, const actor *a, unsigned rows, upw_write_options options,
                         uint64_t power_losses) {
    size_t number = all->updates.count;
    OK(VEC_PUSH(all->updates,
                ((trail_update){rows, now_ns(all), INT64_MAX, .power_losses = power_losses}),
                &test_err));
    char where[64] = "id IN (", value[64];
    for (int row = 0; row < TRAIL_ROWS; row++)
        if (rows >> row & 1)
            sprintf(where + strlen(where), "%d%c", row, rows >> row > 1 ? ',' : ')');
    snprintf(value, sizeof value, "concat(trail, '%zu ')", number);
    upw_write_result result = {sizeof result};
    options.struct_size = sizeof options;
    upw_status rc = upw_update(a->table, rows == ALL_TRAILS ? NULL : where,
                               &(upw_setting){"trail", value}, 1, &options, &result, &test_err);

    trail_update *u = &all->updates.at[number];
    u->returned_ns = now_ns(all);
    u->acknowledged = rc == UPW_OK;
    u->synced = options.durability == UPW_DURABILITY_SYNC || result.version;
    u->refused = rc != UPW_OK && rc != UPW_OUTCOME_UNKNOWN && !sim_is_dead(a->store) &&
                 !strstr(test_err.message, "committed");
    if (rc == UPW_OK && !sim_is_dead(a->store))
        assert_int_equal(result.updated, __builtin_popcount(rows));
    return rc;
}

/* ---- Checking a read ---- */

static trail parse(upw_value text) {
    trail t = {0};
    const char *end = (const char *)text.as.bytes.data + text.as.bytes.size;
    for (char *at = (char *)text.as.bytes.data; at < end; at++)
        OK(VEC_PUSH(t, (uint32_t)strtoul(at, &at, 10), &test_err));
    return t;
}

/* -1 if the trail lacks it. */
static ptrdiff_t place_in(const trail *t, size_t number) {
    for (size_t i = 0; i < t->count; i++)
        if (t->at[i] == number) return (ptrdiff_t)i;
    return -1;
}

static void check_order(const trails *all, unsigned row, const trail *t) {
    int64_t latest_start_ns = 0;
    for (size_t i = 0; i < t->count; i++) {
        const trail_update *u = &all->updates.at[t->at[i]];
        if (u->refused || !(u->rows >> row & 1))
            fail_msg("row %u has update %u, which was not made", row, t->at[i]);
        if (place_in(t, t->at[i]) != (ptrdiff_t)i)
            fail_msg("row %u has update %u twice", row, t->at[i]);
        if (u->acknowledged && u->returned_ns < latest_start_ns)
            fail_msg("row %u has update %u after one that began later", row, t->at[i]);
        latest_start_ns = MAX(latest_start_ns, u->began_ns);
    }
}

static void check_trail(trails *all, unsigned row, const trail *t, int64_t began_ns) {
    check_order(all, row, t);
    for (size_t number = 0; number < all->updates.count; number++) {
        const trail_update *u = &all->updates.at[number];
        bool binds = u->acknowledged && u->returned_ns < began_ns &&
                     (u->synced || u->power_losses == all->power_losses);
        if (binds && u->rows >> row & 1 && place_in(t, number) < 0)
            fail_msg("row %u has lost update %zu", row, number);
    }
    trail *longest = &all->longest[row];
    for (size_t i = 0; i < t->count; i++) {
        if (i == longest->count) OK(VEC_PUSH(*longest, t->at[i], &test_err));
        if (longest->at[i] != t->at[i])
            fail_msg("two reads of row %u fork at update %u", row, t->at[i]);
    }
}

static bool is_unbroken_update_of_all(const trail_update *u) {
    return u->rows == ALL_TRAILS && u->acknowledged && u->returned_ns - u->began_ns < UNBROKEN_NS;
}

/* Updates of the whole table are in one order in every shard. */
static void check_across_rows(const trails *all, const trail *a, const trail *b) {
    ptrdiff_t last = -1;
    for (size_t i = 0; i < a->count; i++) {
        ptrdiff_t place =
            is_unbroken_update_of_all(&all->updates.at[a->at[i]]) ? place_in(b, a->at[i]) : -1;
        if (place >= 0 && place < last)
            fail_msg("two rows disagree on when update %u was made", a->at[i]);
        last = MAX(last, place);
    }
}

static upw_status fetch(upw_table *t, unsigned row, upw_batch **out) {
    if (row < TRAIL_ROWS)
        return upw_get(t, (upw_value[]){upw_int(row)}, 1, NULL, out, NULL, &test_err);
    upw_cursor *cursor;
    upw_query query = {sizeof query, .order_by = &(upw_order){"id"}, .order_by_count = 1};
    TRY(upw_run(t, &query, &cursor, &test_err));
    upw_status rc = upw_cursor_next(cursor, out, &test_err);
    upw_cursor_free(cursor);
    return rc;
}

upw_status trails_read(trails *all, const actor *a, unsigned row, uint64_t power_losses) {
    int64_t began_ns = now_ns(all);
    upw_batch *rows;
    TRY(fetch(a->table, row, &rows));
    if (!sim_is_dead(a->store) && power_losses == sim_power_losses(all->disk)) {
        for (int i = 0; all->power_losses != power_losses && i < TRAIL_ROWS; i++)
            all->longest[i].count = 0;
        all->power_losses = power_losses;
        assert_non_null(rows);
        size_t count = upw_batch_rows(rows);
        assert_int_equal(count, row < TRAIL_ROWS ? 1 : TRAIL_ROWS);
        trail read[TRAIL_ROWS];
        for (unsigned i = 0; i < count; i++) {
            read[i] = parse(upw_array_value(upw_batch_column(rows, 1), i));
            check_trail(all, row < TRAIL_ROWS ? row : i, &read[i], began_ns);
            if (i) check_across_rows(all, &read[0], &read[i]);
        }
        while (count) mem_free(read[--count].at);
    }
    upw_batch_free(rows);
    return UPW_OK;
}
