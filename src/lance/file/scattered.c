#include "lance/file/scattered.h"

enum { GROUP_ROWS = 64 };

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
static inline upw_status read_cell(const sought_cell *s, size_t width, cell *out, upw_error *err) {
    blob *file = s->page->file;
    const uint8_t *data = file->bytes.data;
    if (!s->is_placed) {
        cell found = {CELL_ENCODED}; /* So that `out` can stay in registers. */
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
    *out = (cell){CELL_BYTES, slice_of(data + at, size)};
    return blob_need(file, at, size, err);
}

upw_status take_scattered(const stored_column *c, const uint32_t *rows, size_t *count, builder *to,
                          upw_error *err) {
    sought_cell sought[GROUP_ROWS];
    slice values[GROUP_ROWS];
    size_t most = MIN(*count, (size_t)GROUP_ROWS), width = to->width, held = 0, i;
    for (i = 0; i < most; i++) seek_cell(c, rows[i], &sought[i]);
    for (i = 0; i < most; i++) {
        cell found = {CELL_ENCODED};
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
