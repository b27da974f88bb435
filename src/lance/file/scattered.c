#include "lance/file/scattered.h"

enum {
    GROUP_ROWS = 64,
    LONG_RUN = 32,
    MAX_RUN = 4096,
    MAX_PICKED = 1024,
    /* Rising rows that are on average this close are cheaper to pick out of their decoded chunks.
     */
    CLOSE_SPACING = 8,
    ROOM_BYTES = 32 << 10,
};

/* Each take_ function appends some of the first rows, and sets `*count` to how many. */

/* ---- Values in place ---- */

typedef struct sought_cell {
    page *page;
    size_t row;
    bool is_placed;
    cell_place place;
} sought_cell;

static inline void seek_cell(const stored_column *c, size_t row, sought_cell *out) {
    page *p = out->page = stored_column_page(c, &row);
    out->row = row;
    if (p->dense_bytes) {
        out->is_placed = true;
        out->place = (cell_place){.item_at = p->buffers[0].offset + row * p->dense_bytes};
    } else if (!(out->is_placed = p->ops->place_cell && p->ops->place_cell(p, row, &out->place))) {
        return;
    }
    if (out->place.level_at) __builtin_prefetch(p->file->bytes.data + out->place.level_at);
    __builtin_prefetch(p->file->bytes.data + out->place.item_at);
}

/* `width` is 0 for strings. */
static inline upw_status read_cell(const sought_cell *s, size_t width, stored_cell *out,
                                   upw_error *err) {
    blob *file = s->page->file;
    const uint8_t *data = file->bytes.data;
    if (!s->is_placed) {
        stored_cell found = {CELL_ENCODED}; /* So that `out` can stay in registers. */
        TRY(s->page->ops->peek_cell(s->page, s->row, &found, err));
        *out = found;
        return UPW_OK;
    }
    if (s->place.level_at) {
        TRY(blob_need(file, s->place.level_at, sizeof(uint16_t), err));
        out->kind = CELL_NULL;
        if (load_u16(data + s->place.level_at)) return UPW_OK;
    }
    uint64_t at = s->place.item_at, size = width;
    if (width == 0) {
        TRY(blob_need(file, at, 2 * sizeof(uint32_t), err));
        uint64_t start = load_u32(data + at);
        size = load_u32(data + at + sizeof(uint32_t)) - start;
        if (UNLIKELY(!range_fits(start, size, s->place.strings.size)))
            return FAIL(err, UPW_CORRUPT, "a string lies outside its chunk");
        at = s->place.strings.offset + start;
        __builtin_prefetch(data + at);
    }
    *out = (stored_cell){CELL_BYTES, slice_of(data + at, size)};
    return blob_need(file, at, size, err);
}

/* As far as they are null or in place. For LAYOUT_VARIABLE, or LAYOUT_FIXED and some width. */
static upw_status take_in_place(const stored_column *c, const uint32_t *rows, size_t *count,
                                builder *to, upw_error *err) {
    sought_cell sought[GROUP_ROWS];
    slice values[GROUP_ROWS];
    size_t most = MIN(*count, (size_t)GROUP_ROWS), width = to->width, held = 0, i;
    for (i = 0; i < most; i++) seek_cell(c, rows[i], &sought[i]);
    for (i = 0; i < most; i++) {
        stored_cell found = {CELL_ENCODED};
        TRY(read_cell(&sought[i], width, &found, err));
        if (found.kind == CELL_BYTES && (width == 0 || found.bytes.size == width)) {
            values[held++] = found.bytes;
            continue;
        }
        if (found.kind != CELL_NULL) break;
        if (held) TRY(builder_append_values(to, values, held, err));
        TRY(builder_append_nulls(to, 1, err));
        held = 0;
    }
    *count = i;
    return held ? builder_append_values(to, values, held, err) : UPW_OK;
}

/* ---- Values that are decoded one by one ---- */

static upw_status append_cell(builder *to, stored_cell found, upw_error *err) {
    if (found.kind == CELL_BYTES) return builder_append_value(to, found.bytes, err);
    if (found.kind == CELL_NULL) return builder_append_nulls(to, 1, err);
    return builder_append_bool(to, found.kind == CELL_TRUE, err);
}

static bool takes_many_values(const builder *to) {
    return (to->layout == LAYOUT_FIXED && to->width) || to->layout == LAYOUT_VARIABLE;
}

/* As far as they can be. For a leaf without parents. */
static upw_status take_cells(const stored_column *c, const uint32_t *rows, size_t *count,
                             builder *to, upw_error *err) {
    cell_search searches[MAX_SEARCHES];
    slice values[MAX_SEARCHES];
    uint8_t space[ROOM_BYTES];
    cell_room room = {space, space + sizeof space};
    size_t most = MIN(*count, (size_t)MAX_SEARCHES), held = 0, i;
    uint32_t unfinished = 0;
    for (i = 0; i < most; i++) {
        TRY(stored_column_seek(c, rows[i], &searches[i], err));
        unfinished |= (uint32_t)(searches[i].step != NULL) << i;
    }
    TRY(cells_find(searches, unfinished, err));
    bool holds = takes_many_values(to);
    for (i = 0; i < most; i++) {
        stored_cell found;
        TRY(cell_decode(&searches[i], &room, &found, err));
        if (found.kind == CELL_ENCODED) break;
        if (holds && found.kind == CELL_BYTES && (!to->width || found.bytes.size == to->width)) {
            values[held++] = found.bytes;
            continue;
        }
        if (held) TRY(builder_append_values(to, values, held, err));
        held = 0;
        TRY(append_cell(to, found, err));
    }
    *count = i;
    return held ? builder_append_values(to, values, held, err) : UPW_OK;
}

/* ---- Values that are decoded with their neighbours ---- */

/* Those that lie in `decoded`, which starts at row `first`. Takes over the reference. */
static upw_status take_from(array *decoded, size_t first, const uint32_t *rows, size_t *count,
                            builder *to, upw_error *err) {
    uint32_t within[MAX_PICKED];
    size_t taken = 0;
    for (; taken < MIN(*count, (size_t)MAX_PICKED) && rows[taken] - first < decoded->length;
         taken++)
        within[taken] = (uint32_t)(rows[taken] - first);
    upw_status rc = builder_append_rows(to, decoded, within, taken, err);
    array_unref(decoded);
    *count = taken;
    return rc;
}

static upw_status take_around(const stored_column *c, const uint32_t *rows, size_t *count,
                              builder *to, upw_error *err) {
    size_t first;
    array *around;
    TRY(stored_column_read_around(c, rows[0], &first, &around, err));
    return take_from(around, first, rows, count, to, err);
}

/* How many of the first rows rise, and lie close together. */
static size_t count_close(const uint32_t *rows, size_t count) {
    size_t n = 1;
    while (n < MIN(count, (size_t)MAX_PICKED) && rows[n] > rows[n - 1] &&
           rows[n] - rows[0] < (n + GROUP_ROWS) * CLOSE_SPACING)
        n++;
    return n;
}

static upw_status take_close(const stored_column *c, const uint32_t *rows, size_t *count,
                             builder *to, upw_error *err) {
    size_t span = rows[*count - 1] - rows[0] + 1;
    array *decoded;
    TRY(stored_column_span(c, rows[0], &span, err));
    TRY(stored_column_read(c, rows[0], span, &decoded, err));
    return take_from(decoded, rows[0], rows, count, to, err);
}

static upw_status take_run(const stored_column *c, const uint32_t *rows, size_t *count, builder *to,
                           upw_error *err) {
    size_t length = 1;
    while (length < MIN(*count, (size_t)MAX_RUN) && rows[length] == rows[0] + length) length++;
    array *run;
    TRY(stored_column_span(c, rows[0], &length, err));
    TRY(stored_column_read(c, rows[0], length, &run, err));
    upw_status rc = builder_append_range(to, run, 0, length, err);
    array_unref(run);
    *count = length;
    return rc;
}

/* ---- Choosing ---- */

static upw_status take_compressed(const stored_column *c, const uint32_t *rows, size_t *count,
                                  builder *to, upw_error *err) {
    size_t close = *count >= GROUP_ROWS ? count_close(rows, *count) : 0, taken = *count;
    if (close >= GROUP_ROWS) {
        *count = close;
        return take_close(c, rows, count, to, err);
    }
    TRY(take_cells(c, rows, &taken, to, err));
    if (!taken) return take_around(c, rows, count, to, err);
    *count = taken;
    return UPW_OK;
}

static upw_status take_some(const stored_column *c, const uint32_t *rows, size_t *count,
                            builder *to, upw_error *err) {
    size_t row = rows[0];
    page *p = c->leaf.depth == 1 ? stored_column_page(c, &row) : NULL;
    if (p && p->has_coded_cells) return take_compressed(c, rows, count, to, err);
    if (*count >= LONG_RUN && rows[LONG_RUN - 1] == rows[0] + LONG_RUN - 1)
        return take_run(c, rows, count, to, err);
    stored_cell found = {CELL_ENCODED};
    upw_status rc = p ? p->ops->peek_cell(p, row, &found, err) : UPW_OK;
    if (rc == UPW_OK && found.kind == CELL_ENCODED) return take_around(c, rows, count, to, err);
    size_t taken = takes_many_values(to) && *count > 1 ? *count : 0;
    if (rc == UPW_OK && taken) rc = take_in_place(c, rows, &taken, to, err);
    if (rc == UPW_OK && !taken) rc = append_cell(to, found, err);
    *count = MAX(taken, 1);
    return LIKELY(rc == UPW_OK) ? rc : stored_column_blame(c, rc, err);
}

upw_status stored_column_take(const stored_column *c, const uint32_t *rows, size_t count,
                              builder *to, upw_error *err) {
    for (size_t done = 0, now; done < count; done += now) {
        now = count - done;
        TRY(take_some(c, rows + done, &now, to, err));
    }
    return UPW_OK;
}
