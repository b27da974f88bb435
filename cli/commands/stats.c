/* Draws a table's tiers from the newest to the oldest. */
#include <inttypes.h>

#include "commands/commands.h"
#include "commands/reports.h"
#include "commands/session.h"
#include "terminal.h"

enum { BAR_CELLS = 12 };

typedef struct drawing {
    grid grid;
    uint64_t max_rows; /* Of any tier. */
    buffer notes;
} drawing;

static const char *const fresh_tiers[] = {"memtables", "generations"};

static uint64_t max_rows(const json_t *stats) {
    uint64_t most = report_number(json_object_get(stats, "base"), "rows");
    const json_t *shards = json_object_get(stats, "buckets");
    for (size_t i = 0; i < json_array_size(shards); i++) {
        for (size_t kind = 0; kind < COUNT_OF(fresh_tiers); kind++) {
            const json_t *tiers = json_object_get(json_array_get(shards, i), fresh_tiers[kind]);
            for (size_t t = 0; t < json_array_size(tiers); t++)
                most = MAX(most, report_number(json_array_get(tiers, t), "rows"));
        }
    }
    return most;
}

static void put_coverage(json_t *indexed, uint64_t rows, buffer *to) {
    for (void *at = json_object_iter(indexed); at; at = json_object_iter_next(indexed, at)) {
        double covered = (double)json_integer_value(json_object_iter_value(at));
        buffer_printf(to, "%s%s %d%%", to->size ? ", " : "", json_object_iter_key(at),
                      rows ? (int)(100 * covered / (double)rows) : 100);
    }
}

static void add_tier(drawing *d, const char *shard, const char *name, const json_t *tier) {
    uint64_t rows = report_number(tier, "rows"), dead = MIN(report_number(tier, "dead_rows"), rows);
    grid_add_cell(&d->grid, span_of(shard));
    grid_add_cell(&d->grid, span_of(name));
    grid_add_cell(&d->grid, span_of(grouped(rows).text));
    grid_add_cell(&d->grid, span_of(grouped(dead).text));
    grid_add_cell(&d->grid, span_of(byte_size(report_number(tier, "bytes")).text));
    buffer text = {0};
    uint64_t cells = rows ? (rows * BAR_CELLS + d->max_rows - 1) / d->max_rows : 0;
    uint64_t dead_cells = rows ? (dead * cells + rows / 2) / rows : 0;
    buffer_repeat(&text, "█", cells - dead_cells);
    buffer_repeat(&text, "░", dead_cells);
    grid_add_cell(&d->grid, buffer_span(&text));
    text.size = 0;
    put_coverage(json_object_get(tier, "indexed_rows"), rows, &text);
    grid_add_cell(&d->grid, buffer_span(&text));
    buffer_free(&text);
}

static void add_shard(drawing *d, const json_t *shard) {
    enum { SHORT_ID = 8 };
    span whole_id = span_of(report_text(shard, "shard_id"));
    short_text id = excerpt((span){whole_id.data, MIN(whole_id.size, SHORT_ID)});
    uint64_t waiting[COUNT_OF(fresh_tiers)] = {0};
    buffer name = {0};
    for (size_t kind = 0; kind < COUNT_OF(fresh_tiers); kind++) {
        const json_t *tiers = json_object_get(shard, fresh_tiers[kind]);
        for (size_t i = json_array_size(tiers); i-- > 0;) {
            const json_t *tier = json_array_get(tiers, i);
            name.size = 0;
            buffer_printf(&name, "%s %" PRIu64, kind ? "SSTable" : "memtable",
                          report_number(tier, "generation"));
            add_tier(d, id.text, buffer_text(&name), tier);
            waiting[kind] += report_number(tier, "rows");
        }
    }
    buffer_free(&name);
    uint64_t last = report_number(shard, "wal_entry_position_last_seen");
    uint64_t flushed = report_number(shard, "replay_after_wal_entry_position");
    buffer_printf(&d->notes, "%s  epoch %" PRIu64 "; lag: %s to flush (%s log %s), %s to compact\n",
                  id.text, report_number(shard, "writer_epoch"), counted(waiting[0], "row").text,
                  grouped(last - MIN(flushed, last)).text,
                  last == flushed + 1 ? "entry" : "entries", grouped(waiting[1]).text);
}

static upw_status draw(const char *path, const json_t *stats, upw_error *err) {
    static const char *const titles[] = {"shard", "tier", "rows", "dead", "bytes", "", "indexed"};
    drawing d = {.max_rows = max_rows(stats)};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        grid_add_column(&d.grid, titles[i], i >= 2 && i <= 4);
    const json_t *shards = json_object_get(stats, "buckets"),
                 *base = json_object_get(stats, "base");
    for (size_t i = 0; i < json_array_size(shards); i++) add_shard(&d, json_array_get(shards, i));
    add_tier(&d, "base", counted(report_number(base, "fragments"), "fragment").text, base);

    buffer text = {0};
    put_printable(&text, span_of(path));
    buffer_printf(
        &text, ": %s, version %" PRIu64 ", %s\n\n",
        counted(report_number(stats, "rows"), "live row").text, report_number(stats, "version"),
        json_is_array(shards) ? counted(json_array_size(shards), "shard").text : "no write spec");
    grid_render(&d.grid, &text);
    if (d.notes.size) buffer_printf(&text, "\n%s", buffer_text(&d.notes));
    grid_free(&d.grid);
    buffer_free(&d.notes);
    return print_buffer(&text, err);
}

upw_status run_stats(invocation *call, upw_error *err) {
    output_format format = chosen_output(call);
    if (format != OUTPUT_TABLE && !is_json(format))
        usage_error(call, "stats are given as a table or as JSON");
    char *text;
    json_t *stats;
    TRY(open_table(call, TO_READ, err));
    TRY(upw_stats(call->table, &text, err));
    TRY(report_parse(text, &stats, err));
    upw_status rc = is_json(format) ? print_report(stats, err) : draw(table_path(call), stats, err);
    json_decref(stats);
    return rc;
}
