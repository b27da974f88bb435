#include "arrow/flatbuffer.h"

static bool readable(fb_reader *r, size_t at, uint64_t size) {
    if (range_fits(at, size, r->data.size)) return true;
    r->damaged = true;
    return false;
}

/* Where the distance stored at `link` leads, or 0. At least 4 bytes are there. */
static size_t follow(fb_reader *r, size_t link) {
    if (!readable(r, link, 4)) return 0;
    size_t target = link + load_u32(r->data.data + link);
    if (target == link) r->damaged = true;
    return target != link && readable(r, target, 4) ? target : 0;
}

static fb_table table_at(fb_reader *r, size_t at) {
    const fb_table absent = {r};
    if (at == 0) return absent;
    size_t vtable = at - (size_t)(int32_t)load_u32(r->data.data + at);
    if (!readable(r, vtable, 4)) return absent;
    size_t size = MAX(load_u16(r->data.data + vtable), 4);
    return readable(r, vtable, size) ? (fb_table){r, at, vtable, (size - 4) / 2} : absent;
}

/* 0 if absent. */
static size_t field_at(fb_table t, size_t slot) {
    size_t offset = slot < t.slots ? load_u16(t.reader->data.data + t.vtable + 4 + 2 * slot) : 0;
    return offset ? t.at + offset : 0;
}

static size_t target_of(fb_table t, size_t slot) {
    size_t link = field_at(t, slot);
    return link ? follow(t.reader, link) : 0;
}

fb_table fb_root(fb_reader *reader) {
    return table_at(reader, follow(reader, 0));
}

int64_t fb_integer(fb_table t, size_t slot, size_t width, int64_t fallback) {
    size_t at = field_at(t, slot);
    if (!at || !readable(t.reader, at, width)) return fallback;
    const uint8_t *data = t.reader->data.data + at;
    switch (width) {
    case 1: return (int8_t)*data;
    case 2: return (int16_t)load_u16(data);
    case 4: return (int32_t)load_u32(data);
    default: return (int64_t)load_u64(data);
    }
}

fb_table fb_child(fb_table t, size_t slot) {
    return table_at(t.reader, target_of(t, slot));
}

fb_vector fb_items(fb_table t, size_t slot, size_t item_bytes) {
    size_t at = target_of(t, slot), count = at ? load_u32(t.reader->data.data + at) : 0;
    if (!at || !readable(t.reader, at + 4, count * item_bytes)) return (fb_vector){t.reader};
    return (fb_vector){t.reader, at + 4, count};
}

slice fb_string(fb_table t, size_t slot) {
    fb_vector text = fb_items(t, slot, 1);
    return slice_of(fb_struct_at(text, 0, 1), text.count);
}

fb_table fb_table_at(fb_vector v, size_t i) {
    return table_at(v.reader, follow(v.reader, v.at + 4 * i));
}

/* Adds `size` zeros, of which the one at `aligned` lies on a multiple of 8. Returns their position.
 */
static size_t claim(fb_writer *w, size_t size, size_t aligned) {
    size_t padding = -(w->to->size - w->base + aligned) & 7, at = w->to->size + padding;
    if (!w->failed && bytes_append_zeros(w->to, padding + size, NULL) != UPW_OK) w->failed = true;
    return at;
}

static void point(fb_writer *w, size_t link, size_t target) {
    store_u32(w->to->data + link, (uint32_t)(target - link));
}

size_t fb_begin(fb_writer *w, bytes *to) {
    *w = (fb_writer){to, to->size, false};
    return claim(w, 4, 0);
}

upw_status fb_end(fb_writer *w, upw_error *err) {
    size_t end = claim(w, 0, 0);
    if (w->failed) return FAIL_MEMORY(err);
    if (end - w->base > INT32_MAX)
        return FAIL(err, UPW_LIMIT, "Arrow metadata is limited to 2 GiB");
    return UPW_OK;
}

size_t fb_add_table(fb_writer *w, size_t link, const int64_t *values, size_t count) {
    size_t vtable_bytes = 4 + 2 * count, table_bytes = fb_slot(0, count);
    size_t vtable = claim(w, vtable_bytes + table_bytes, vtable_bytes + 4);
    size_t table = vtable + vtable_bytes;
    if (w->failed) return table;
    uint8_t *data = w->to->data;
    store_u16(data + vtable, (uint16_t)vtable_bytes);
    store_u16(data + vtable + 2, (uint16_t)table_bytes);
    store_u32(data + table, (uint32_t)vtable_bytes);
    for (size_t i = 0; i < count; i++) {
        if (values[i] == FB_ABSENT) continue;
        store_u16(data + vtable + 4 + 2 * i, (uint16_t)fb_slot(0, i));
        store_u64(data + fb_slot(table, i), (uint64_t)values[i]);
    }
    point(w, link, table);
    return table;
}

static size_t add_vector(fb_writer *w, size_t link, size_t count, slice items, size_t zeros) {
    size_t at = claim(w, 4 + items.size + zeros, 4);
    if (w->failed) return at;
    store_u32(w->to->data + at, (uint32_t)count);
    if (items.size) memcpy(w->to->data + at + 4, items.data, items.size);
    point(w, link, at);
    return at + 4;
}

void fb_add_string(fb_writer *w, size_t link, slice text) {
    add_vector(w, link, text.size, text, 1);
}

void fb_add_structs(fb_writer *w, size_t link, const void *items, size_t count, size_t item_bytes) {
    add_vector(w, link, count, slice_of(items, count * item_bytes), 0);
}

size_t fb_add_links(fb_writer *w, size_t link, size_t count) {
    return add_vector(w, link, count, (slice){0}, 4 * count);
}
