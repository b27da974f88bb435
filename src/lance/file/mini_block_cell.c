/* Finds one row's value in a compressed mini-block page, step by step (cell.h):
 *
 *   seek          finds the chunk, and without levels mostly the value's place in it too
 *   read_header   finds the places of the level and the value
 *   read_value    reads those, and finds the string's bytes or the dictionary's entry
 *   read_entry    finds the bytes of a dictionary's string */
#include "lance/file/fixed_width.h"
#include "lance/file/mini_block.h"

/* ---- Places ---- */

static inline packed_place flat_place(const uint8_t *at, unsigned bits) {
    return (packed_place){at, (uint8_t)MIN(bits, 64), 0, (uint8_t)MIN(bits, 64)};
}

static upw_status place_in_blocks(const codec *c, slice from, size_t count, size_t index,
                                  packed_place *out, upw_error *err) {
    size_t word = c->bits / 8;
    packed_block b;
    if (c->kind == CODEC_INLINE_PACKED && count <= PACKED_BLOCK_VALUES) {
        /* A lone block's width follows from its size, which spares a wait for its first word. */
        size_t width = (from.size - word) / PACKED_ROW_BYTES;
        if (UNLIKELY(width > c->bits)) return mini_block_malformed(err);
        *out = packed_place_of(from.data + word, c->bits, (unsigned)width, index);
        return UPW_OK;
    }
    for (size_t done = 0; done <= index; done += PACKED_BLOCK_VALUES)
        if (!next_packed_block(c, &from, count - done, &b)) return mini_block_malformed(err);
    index %= PACKED_BLOCK_VALUES;
    *out = b.is_flat ? flat_place(b.data + index * word, c->bits)
                     : packed_place_of(b.data, c->bits, b.width, index);
    return UPW_OK;
}

/* Of a level, a value, or a string's offsets; which it asks for. */
static inline upw_status place_item(const codec *c, const slice *buffers, size_t count,
                                    size_t index, packed_place *out, upw_error *err) {
    size_t size = c->kind == CODEC_VARIABLE ? c->bits / 8 : c->value_bytes, end = index + 1;
    if (c->kind == CODEC_INLINE_PACKED || c->kind == CODEC_BIT_PACKED) {
        TRY(place_in_blocks(c, buffers[0], count, index, out, err));
        packed_prefetch(*out);
        return UPW_OK;
    }
    if (c->kind == CODEC_RUNS) {
        index = find_run(buffers[1], c->inner_bits / 8, index);
        if (UNLIKELY(index == SIZE_MAX)) return mini_block_malformed(err);
        end = index + 1;
    }
    if (c->bits == 1) {
        if (UNLIKELY(index / 8 >= buffers[0].size)) return mini_block_malformed(err);
        *out = (packed_place){buffers[0].data + index / 8, 8, index % 8, 1};
    } else {
        end += c->kind == CODEC_VARIABLE;
        if (UNLIKELY(end * size > buffers[0].size)) return mini_block_malformed(err);
        *out = flat_place(buffers[0].data + index * size, c->bits);
    }
    __builtin_prefetch(out->word);
    return UPW_OK;
}

/* ---- The dictionary ---- */

static upw_status entries_in_place(mini_block *m, held_dictionary *d, upw_error *err) {
    const codec *c = &m->dictionary;
    slice block;
    TRY(page_buffer(&m->base, MINI_BLOCK_DICTIONARY, &block, err));
    size_t width = c->bits / 8, count = m->dictionary_size;
    bool are_strings = c->kind == CODEC_VARIABLE;
    uint64_t text = 0;
    if (are_strings && block.size / width >= count + 3)
        text = load_unsigned(block.data + width, width);
    if (are_strings ? !text || text > block.size : block.size / width < count)
        return FAIL(err, UPW_CORRUPT, "a dictionary does not fit its buffer");
    d->items = block.data + (are_strings ? 2 * width : 0);
    d->item_bytes = width;
    d->text = slice_of(block.data + text, block.size - text);
    return UPW_OK;
}

/* Leaves `d->items` NULL if the cache has no room to spare. */
static upw_status pin_entries(mini_block *m, held_dictionary *d, upw_error *err) {
    array *entries;
    TRY(mini_block_dictionary(m, &entries, err));
    if (!page_cache_pin(m->base.cache, array_bytes(entries))) {
        array_unref(entries);
        return UPW_OK;
    }
    d->decoded = entries;
    d->items = entries->offsets ? entries->offsets : entries->values;
    d->item_bytes = !entries->offsets ? entries->width : type_is_large(entries->type) ? 8 : 4;
    if (entries->offsets)
        d->text = slice_of(entries->values, array_offset(entries, entries->length));
    return UPW_OK;
}

void held_dictionary_free(held_dictionary *d, page_cache *cache) {
    if (!d) return;
    if (d->decoded) page_cache_unpin(cache, array_bytes(d->decoded));
    array_unref(d->decoded);
    mem_free(d);
}

static upw_status hold_dictionary(mini_block *m, const held_dictionary **out, upw_error *err) {
    held_dictionary *d, *earlier = NULL;
    TRY(NEW(d, 1, err));
    upw_status rc = (codec_is_plain(&m->dictionary) ? entries_in_place : pin_entries)(m, d, err);
    bool is_first = rc == UPW_OK && atomic_compare_exchange_strong(&m->held, &earlier, d);
    *out = is_first ? d : earlier;
    if (!is_first) held_dictionary_free(d, m->base.cache);
    return rc;
}

/* ---- The steps ---- */

static inline upw_status find_bytes(cell_search *s, slice value, upw_error *err) {
    s->step = NULL;
    s->found = (stored_cell){CELL_BYTES, value};
    cell_prefetch(value);
    return s->symbols || s->page->sealed ? UPW_OK : page_make_cell(s->page, value, &s->found, err);
}

/* The item is a pair of offsets into `within`. */
static upw_status read_entry(cell_search *s, upw_error *err) {
    size_t width = s->item.word_bits / 8;
    uint64_t start = load_unsigned(s->item.word, width);
    uint64_t size = load_unsigned(s->item.word + width, width) - start;
    if (UNLIKELY(!range_fits(start, size, s->within.size))) return mini_block_malformed(err);
    return find_bytes(s, slice_of(s->within.data + start, size), err);
}

static inline upw_status look_up(cell_search *s, mini_block *m, uint64_t index, upw_error *err) {
    const held_dictionary *d = atomic_load_explicit(&m->held, memory_order_acquire);
    if (UNLIKELY(index >= m->dictionary_size))
        return FAIL(err, UPW_CORRUPT, "an index lies outside its dictionary");
    if (UNLIKELY(!d)) TRY(hold_dictionary(m, &d, err));
    if (UNLIKELY(!d->items)) return UPW_OK;
    const uint8_t *item = d->items + index * d->item_bytes;
    if (m->dictionary.kind != CODEC_VARIABLE)
        return find_bytes(s, slice_of(item, d->item_bytes), err);
    __builtin_prefetch(item);
    s->item = flat_place(item, (unsigned)d->item_bytes * 8);
    s->within = d->text;
    s->step = read_entry;
    return UPW_OK;
}

static upw_status read_value(cell_search *s, upw_error *err) {
    mini_block *m = (mini_block *)s->page;
    const codec *c = &m->values;
    s->step = NULL;
    if (m->def.kind && packed_read(s->level)) {
        s->found.kind = CELL_NULL;
    } else if (m->dictionary.kind) {
        return look_up(s, m, packed_read(s->item), err);
    } else if (c->kind == CODEC_VARIABLE) {
        s->symbols = c->symbols;
        return read_entry(s, err);
    } else if (m->base.leaf->shape.layout == LAYOUT_BITS) {
        s->found.kind = packed_read(s->item) ? CELL_TRUE : CELL_FALSE;
    } else if (c->kind == CODEC_FLAT || c->kind == CODEC_RUNS) {
        s->found = (stored_cell){CELL_BYTES, slice_of(s->item.word, c->value_bytes)};
    } else {
        s->number = packed_read(s->item);
        s->found = (stored_cell){CELL_BYTES, slice_of(&s->number, c->value_bytes)};
    }
    return UPW_OK;
}

static upw_status read_header(cell_search *s, upw_error *err) {
    const mini_block *m = (const mini_block *)s->page;
    chunk_buffers b;
    TRY(chunk_split(m, s->within, &b, err));
    if (m->def.kind) {
        slice def[2];
        if (!block_buffers(&m->def, b.def, def)) return mini_block_malformed(err);
        TRY(place_item(&m->def, def, s->rows, s->row, &s->level, err));
    }
    s->within = b.values[0];
    s->step = read_value;
    return place_item(&m->values, b.values, s->rows, s->row, &s->item, err);
}

upw_status mini_block_seek_cell(page *p, size_t row, cell_search *s, upw_error *err) {
    mini_block *m = (mini_block *)p;
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    const chunk_start *at = &index->at[chunk_of_row(index, row)];
    TRY(page_bytes(p, MINI_BLOCK_CHUNKS, at->offset, at[1].offset - at->offset, &s->within, err));
    s->row = (uint32_t)(row - at->row);
    s->rows = at[1].row - at->row;
    if (m->def.kind || m->values.kind == CODEC_RUNS || m->values.kind == CODEC_BIT_PACKED) {
        __builtin_prefetch(s->within.data);
        s->step = read_header;
        return UPW_OK;
    }
    /* The one buffer fills the chunk after its header, but for padding. */
    s->within = slice_of(s->within.data + CHUNK_ALIGNMENT, s->within.size - CHUNK_ALIGNMENT);
    s->step = read_value;
    return place_item(&m->values, &s->within, s->rows, s->row, &s->item, err);
}

static bool has_places(const codec *c) {
    return !c->scheme && !c->validity_mask && c->kind >= CODEC_FLAT && c->kind <= CODEC_RUNS &&
           (!c->list_depth || c->kind == CODEC_FLAT);
}

bool mini_block_can_seek(const mini_block *m) {
    const leaf *l = m->base.leaf;
    if (m->is_plain || l->depth > 1 || !has_places(&m->values) ||
        (m->def.kind && !has_places(&m->def)))
        return false;
    if (m->dictionary.kind)
        return !l->shape.list_depth &&
               (l->shape.layout == LAYOUT_FIXED || l->shape.layout == LAYOUT_VARIABLE);
    return l->shape.list_depth <= (l->shape.layout == LAYOUT_FIXED);
}
