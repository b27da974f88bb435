/* Reads mini-block pages (mini_block.h), in one of three ways: in place if nothing is compressed,
 * from a cached chunk for a few rows, or by decoding a run of chunks straight into the result.
 * Most compressed pages also give single values without decoding (mini_block_cell.c). */
#include "lance/file/mini_block.h"

#include "lance/file/decoder.h"
#include "lance/file/fixed_width.h"

/* Chunks are cached under their numbers. */
#define DICTIONARY_PART UINT64_MAX

/* What FSST or general compression is guessed to save, for sizing a read. */
enum { TYPICAL_RATIO = 3 };

upw_status mini_block_malformed(upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a chunk's buffers do not fit it");
}

/* ---- In place ---- */

/* In a plain chunk the header is 8 bytes and the levels are u16, so neither needs to be read. */
typedef struct plain_chunk {
    size_t row; /* Within the chunk. */
    uint64_t def_at, values_at, values_size;
} plain_chunk;

static inline upw_status locate(mini_block *m, size_t row, plain_chunk *out, upw_error *err) {
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    const chunk_start *at = &index->at[chunk_of_row(index, row)];
    size_t def_size =
        m->def.kind ? round_up((size_t)(at[1].row - at->row) * 2, CHUNK_ALIGNMENT) : 0;
    uint64_t def_at = (uint64_t)at->offset + CHUNK_ALIGNMENT, values_at = def_at + def_size;
    if (UNLIKELY(values_at > at[1].offset)) return mini_block_malformed(err);
    *out = (plain_chunk){row - at->row, def_at, values_at, at[1].offset - values_at};
    return UPW_OK;
}

static inline upw_status value_bytes(const mini_block *m, const plain_chunk *c, uint64_t offset,
                                     uint64_t size, slice *out, upw_error *err) {
    if (UNLIKELY(!range_fits(offset, size, c->values_size))) return mini_block_malformed(err);
    return page_bytes(&m->base, MINI_BLOCK_CHUNKS, c->values_at + offset, size, out, err);
}

static upw_status peek_cell(page *p, size_t row, stored_cell *out, upw_error *err) {
    mini_block *m = (mini_block *)p;
    const value_shape *shape = &p->leaf->shape;
    if (!m->is_plain || shape->list_depth > (shape->layout == LAYOUT_FIXED)) return UPW_OK;
    plain_chunk c;
    slice s;
    TRY(locate(m, row, &c, err));
    if (m->def.kind) {
        TRY(page_bytes(p, MINI_BLOCK_CHUNKS, c.def_at + c.row * 2, 2, &s, err));
        if (load_u16(s.data)) {
            out->kind = CELL_NULL;
            return UPW_OK;
        }
    }
    if (shape->layout == LAYOUT_BITS) {
        TRY(value_bytes(m, &c, c.row / 8, 1, &s, err));
        out->kind = bit_get(s.data, c.row % 8) ? CELL_TRUE : CELL_FALSE;
        return UPW_OK;
    }
    uint64_t size = shape->bits / 8, start = c.row * size;
    if (shape->layout == LAYOUT_VARIABLE) {
        size_t width = m->values.bits / 8;
        TRY(value_bytes(m, &c, c.row * width, 2 * width, &s, err));
        start = load_unsigned(s.data, width);
        size = load_unsigned(s.data + width, width) - start;
    }
    TRY(value_bytes(m, &c, start, size, &s, err));
    return page_make_cell(p, s, out, err);
}

static bool place_cell(page *p, size_t row, cell_place *out) {
    mini_block *m = (mini_block *)p;
    bool are_strings = p->leaf->shape.layout == LAYOUT_VARIABLE;
    size_t width = are_strings ? sizeof(uint32_t) : p->leaf->shape.bits / 8;
    plain_chunk c = {0};
    if (!m->is_plain || !p->sealed || m->values.bits != width * 8 || !m->index ||
        locate(m, row, &c, NULL) != UPW_OK || (c.row + 1 + are_strings) * width > c.values_size)
        return false;
    uint64_t chunks = p->buffers[MINI_BLOCK_CHUNKS].offset, values = chunks + c.values_at;
    *out = (cell_place){m->def.kind ? chunks + c.def_at + c.row * 2 : 0,
                        values + c.row * width,
                        {values, c.values_size}};
    return true;
}

/* The stored offsets count from the start of their buffer, so they serve as Arrow's. They are
 * copied all the same: if the file were cut short, the later ones would turn to zeros, and whoever
 * held the array would find a string of negative length. */
static upw_status strings_in_place(mini_block *m, const plain_chunk *c, size_t count, array **out,
                                   upw_error *err) {
    size_t width = m->values.bits / 8;
    slice stored, text;
    array *a;
    TRY(value_bytes(m, c, c->row * width, (count + 1) * width, &stored, err));
    TRY(array_new(leaf_field(m->base.leaf), count, &a, err));
    upw_status rc;
    CHECK(buffer_copy(stored, &a->owners[OWNER_OFFSETS], err));
    const uint8_t *offsets = a->offsets = a->owners[OWNER_OFFSETS]->data;
    if (!offsets_rise(offsets, width, count, MIN(c->values_size, INT32_MAX)))
        CHECK(mini_block_malformed(err));
    uint64_t first = load_unsigned(offsets, width);
    uint64_t end = load_unsigned(offsets + count * width, width);
    CHECK(value_bytes(m, c, first, end - first, &text, err));
    a->values = text.data - first;
    a->owners[OWNER_VALUES] = buffer_ref(&m->base.file->bytes);
done:
    return array_conclude(a, rc, out);
}

static upw_status read_in_place(mini_block *m, size_t start, size_t count, array **out,
                                upw_error *err) {
    const leaf *l = m->base.leaf;
    plain_chunk c = {0};
    slice def = {0}, data;
    array *values;
    TRY(locate(m, start, &c, err));
    if (m->def.kind)
        TRY(page_bytes(&m->base, MINI_BLOCK_CHUNKS, c.def_at + c.row * 2, count * 2, &def, err));
    if (l->shape.layout == LAYOUT_VARIABLE) {
        TRY(strings_in_place(m, &c, count, &values, err));
    } else {
        size_t first = c.row * l->shape.bits, size = bit_bytes(first % 8 + count * l->shape.bits);
        TRY(value_bytes(m, &c, first / 8, size, &data, err));
        TRY(values_in_place(leaf_field(l), count, data.data, first % 8, &m->base.file->bytes,
                            &values, err));
    }
    levels lv = {NULL, (const uint16_t *)def.data, count};
    upw_status rc = levels_mark_nulls(l, &m->layers, lv, values, err);
    if (rc == UPW_OK) rc = levels_wrap(l, &m->layers, lv, values, count, out, err);
    array_unref(values);
    return rc;
}

/* Lance's own chunks are a few kilobytes, and are better copied together than handed out singly. */
static bool is_read_in_place(const mini_block *m) {
    return m->is_plain && m->base.sealed && m->base.leaf->scale == 1;
}

/* ---- Decoding ---- */

static upw_status decode_dictionary(page *p, uint64_t part, array **out, upw_error *err) {
    (void)part;
    mini_block *m = (mini_block *)p;
    slice block;
    TRY(page_buffer(p, MINI_BLOCK_DICTIONARY, &block, err));
    decoder d;
    array *entries = NULL;
    upw_status rc;
    CHECK(decoder_init(&d, leaf_field(p->leaf), err));
    CHECK(decoder_add_block(&d, &m->dictionary, block, m->dictionary_size, err));
    CHECK(decoder_finish(&d, &entries, err));
    CHECK(page_check_text(p, entries, err));
    *out = array_ref(entries);
done:
    array_unref(entries);
    decoder_free(&d);
    return rc;
}

upw_status mini_block_dictionary(mini_block *m, array **out, upw_error *err) {
    return page_cached_rows(&m->base, DICTIONARY_PART, leaf_field(m->base.leaf), decode_dictionary,
                            out, err);
}

typedef struct decoders {
    decoder rep, def, values;
} decoders;

static upw_status decode_chunk(mini_block *m, slice chunk, size_t values, decoders *d,
                               upw_error *err) {
    chunk_buffers b;
    TRY(chunk_split(m, chunk, &b, err));
    size_t entries = m->rep.kind ? load_u16(chunk.data) : values;
    if (m->rep.kind) TRY(decoder_add_block(&d->rep, &m->rep, b.rep, entries, err));
    if (m->def.kind) TRY(decoder_add_block(&d->def, &m->def, b.def, entries, err));
    return decoder_add_chunk(&d->values, &m->values, b.values, values, err);
}

/* The chunks from `first` that hold the rows below `end`. */
static upw_status decode_chunks(mini_block *m, const chunk_index *index, size_t first, size_t end,
                                decoders *d, upw_error *err) {
    const chunk_start *from = &index->at[first], *to = chunks_end(index, from, end);
    const field *type = leaf_field(m->base.leaf);
    TRY(decoder_init(&d->values, m->dictionary.kind ? unsigned_field(m->values.bits) : type, err));
    size_t count = to->value - from->value, size = to->offset - from->offset;
    TRY(decoder_reserve(&d->values, count, codec_is_plain(&m->values) ? size : size * TYPICAL_RATIO,
                        err));
    if (m->rep.kind) TRY(decoder_init(&d->rep, unsigned_field(16), err));
    if (m->rep.kind) TRY(decoder_reserve(&d->rep, count, 0, err));
    if (m->def.kind) TRY(decoder_init(&d->def, unsigned_field(16), err));
    if (m->def.kind) TRY(decoder_reserve(&d->def, count, 0, err));
    slice all;
    TRY(page_bytes(&m->base, MINI_BLOCK_CHUNKS, from->offset, size, &all, err));
    for (const chunk_start *at = from; at < to; at++) {
        slice chunk = slice_of(all.data + (at->offset - from->offset), at[1].offset - at->offset);
        TRY(decode_chunk(m, chunk, at[1].value - at->value, d, err));
    }
    return UPW_OK;
}

/* Gives the values of the entries [first, end), with their nulls. */
static upw_status finish_values(mini_block *m, decoder *d, levels all, size_t first, size_t end,
                                array **out, upw_error *err) {
    const leaf *l = m->base.leaf;
    levels lv = levels_range(all, first, end);
    size_t skipped = levels_count_values(&m->layers, levels_range(all, 0, first));
    size_t count = levels_count_values(&m->layers, lv);
    if (skipped + count > d->count)
        return FAIL(err, UPW_CORRUPT, "a chunk has fewer values than its levels need");
    array *whole = NULL, *values = NULL, *dictionary = NULL;
    upw_status rc;
    CHECK(decoder_finish(d, &whole, err));
    CHECK(array_slice(whole, skipped, count, &values, err));
    CHECK(levels_mark_nulls(l, &m->layers, lv, values, err));
    if (m->dictionary.kind) {
        CHECK(mini_block_dictionary(m, &dictionary, err));
        CHECK(dictionary_expand(leaf_field(l), dictionary, values, out, err));
    } else {
        CHECK(page_check_text(&m->base, values, err));
        *out = array_ref(values);
    }
done:
    array_unref(whole);
    array_unref(values);
    array_unref(dictionary);
    return rc;
}

static upw_status decode_rows(mini_block *m, size_t start, size_t rows, array **out,
                              upw_error *err) {
    const leaf *l = m->base.leaf;
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    size_t count = rows * l->scale;
    start *= l->scale;
    size_t chunk = chunk_of_row(index, start);
    decoders d = {0};
    array *values = NULL;
    upw_status rc;
    CHECK(decode_chunks(m, index, chunk, start + count, &d, err));
    levels all = {(const uint16_t *)d.rep.items.data, (const uint16_t *)d.def.items.data,
                  m->rep.kind ? d.rep.count : d.values.count};
    size_t first = levels_find_row(&m->layers, all, start - index->at[chunk].row);
    size_t end = first + levels_find_row(&m->layers, levels_range(all, first, all.count), count);
    CHECK(finish_values(m, &d.values, all, first, end, &values, err));
    CHECK(levels_wrap(l, &m->layers, levels_range(all, first, end), values, rows, out, err));
done:
    array_unref(values);
    decoder_free(&d.rep);
    decoder_free(&d.def);
    decoder_free(&d.values);
    return rc;
}

/* ---- The page ---- */

/* A dictionary's large entries, or wide values, can make much of few stored bytes. */
static upw_status values_per_read(mini_block *m, size_t *out, upw_error *err) {
    size_t size = m->base.leaf->shape.bits / 8;
    if (m->dictionary.kind == CODEC_VARIABLE) {
        array *dictionary;
        TRY(mini_block_dictionary(m, &dictionary, err));
        size = array_bytes(dictionary) / MAX(dictionary->length, 1);
        array_unref(dictionary);
    }
    *out = rows_per_read(size);
    return UPW_OK;
}

static upw_status span(page *p, size_t start, size_t *count, upw_error *err) {
    mini_block *m = (mini_block *)p;
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    size_t scale = p->leaf->scale, most = SIZE_MAX;
    const chunk_start *from = &index->at[chunk_of_row(index, start * scale)], *to = from + 1;
    if (!is_read_in_place(m)) {
        TRY(values_per_read(m, &most, err));
        size_t budget = codec_is_plain(&m->values) ? READ_BYTES : READ_BYTES / TYPICAL_RATIO;
        while (to < &index->at[index->count] && to[1].value - from->value <= most &&
               (size_t)(to[1].offset - from->offset) <= budget)
            to++;
    }
    size_t rows = to->row - start * scale, values = to->value - from->value;
    if (values > most) rows = MIN(rows, (to->row - from->row) * most / values);
    *count = MAX(MIN(rows, most) / scale, 1);
    return UPW_OK;
}

static upw_status decode_rows_of_chunk(page *p, uint64_t chunk, array **out, upw_error *err) {
    mini_block *m = (mini_block *)p;
    const chunk_index *index;
    TRY(chunk_index_get(m, &index, err));
    const chunk_start *at = &index->at[chunk];
    return decode_rows(m, at->row, at[1].row - at->row, out, err);
}

static upw_status read_around(page *p, size_t row, size_t *first, array **out, upw_error *err) {
    mini_block *m = (mini_block *)p;
    *first = row;
    if (is_read_in_place(m)) return read_in_place(m, row, 1, out, err);
    const chunk_index *index;
    size_t most;
    TRY(chunk_index_get(m, &index, err));
    TRY(values_per_read(m, &most, err));
    size_t chunk = chunk_of_row(index, row);
    const chunk_start *at = &index->at[chunk];
    if (p->leaf->scale > 1 || at[1].value - at->value > most)
        return decode_rows(m, row, 1, out, err);
    *first = at->row;
    return page_cached_rows(p, chunk, p->leaf->path, decode_rows_of_chunk, out, err);
}

static upw_status read_rows(page *p, size_t start, size_t count, array **out, upw_error *err) {
    enum { FEW_ROWS = 16 };
    mini_block *m = (mini_block *)p;
    if (is_read_in_place(m)) return read_in_place(m, start, count, out, err);
    if (count > FEW_ROWS) return decode_rows(m, start, count, out, err);
    size_t first;
    array *around;
    TRY(read_around(p, start, &first, &around, err));
    upw_status rc = start + count <= first + around->length
                        ? array_slice(around, start - first, count, out, err)
                        : decode_rows(m, start, count, out, err);
    array_unref(around);
    return rc;
}

static upw_status describe(page *p, bytes *out, upw_error *err) {
    mini_block *m = (mini_block *)p;
    TRY(bytes_format(out, err, "mini-block, %zu chunks",
                     (size_t)p->buffers[MINI_BLOCK_TABLE].size / m->word_bytes));
    TRY(codec_describe_as("values", &m->values, out, err));
    TRY(codec_describe_as("dictionary", &m->dictionary, out, err));
    TRY(codec_describe_as("rep", &m->rep, out, err));
    return codec_describe_as("def", &m->def, out, err);
}

static void destroy(page *p) {
    mini_block *m = (mini_block *)p;
    codec_free(&m->rep);
    codec_free(&m->def);
    codec_free(&m->values);
    codec_free(&m->dictionary);
    mem_free(atomic_load(&m->index));
    held_dictionary_free(atomic_load(&m->held), p->cache);
    mem_free(m);
}

static bool lies_plain(const mini_block *m) {
    const page *p = &m->base;
    bool is_large = type_is_large(leaf_field(p->leaf)->type);
    unsigned bits =
        m->values.kind == CODEC_VARIABLE ? (is_large ? 64 : 32) : p->leaf->shape.item_bits;
    return codec_is_plain(&m->values) && m->values.bits == bits && !m->dictionary.kind &&
           !m->rep.kind && (!m->def.kind || codec_is_plain(&m->def)) &&
           (uintptr_t)(p->file->bytes.data + p->buffers[MINI_BLOCK_CHUNKS].offset) % 8 == 0;
}

upw_status mini_block_open(const page *common, const Pb__Page__MiniBlock *stored, page **out,
                           upw_error *err) {
    static const page_ops ops = {span,
                                 read_rows,
                                 peek_cell,
                                 read_around,
                                 describe,
                                 destroy,
                                 place_cell,
                                 mini_block_list_wanted,
                                 mini_block_seek_cell,
                                 mini_block_select};
    mini_block *m;
    TRY(NEW(m, 1, err));
    m->base = *common;
    m->base.ops = &ops;
    *out = &m->base;
    const field *type = leaf_field(common->leaf);
    TRY(layers_init(&m->layers, common->leaf, stored->layers, stored->n_layers, err));
    TRY(codec_parse(stored->rep_codec, unsigned_field(16), &m->rep, err));
    TRY(codec_parse(stored->def_codec, unsigned_field(16), &m->def, err));
    TRY(codec_parse(stored->dictionary_codec, type, &m->dictionary, err));
    TRY(codec_parse(stored->value_codec, m->dictionary.kind ? NULL : type, &m->values, err));
    bool has_rep = m->layers.max_rep > 0;
    if (!m->values.kind || stored->value_buffers != codec_buffer_count(&m->values) ||
        has_rep != !!m->rep.kind || (m->layers.max_def && !m->def.kind) ||
        (has_rep && (!stored->row_index_depth || stored->row_index_depth > MAX_PATH_DEPTH)) ||
        common->buffer_count != 2u + !!m->dictionary.kind + has_rep ||
        stored->value_count > UINT32_MAX || stored->dictionary_size > UINT32_MAX)
        return FAIL(err, UPW_CORRUPT, "a mini-block page's description contradicts itself");
    m->value_count = (uint32_t)stored->value_count;
    m->dictionary_size = (uint32_t)stored->dictionary_size;
    m->row_index_depth = stored->row_index_depth;
    m->word_bytes = stored->large_chunks ? 4 : 2;
    m->value_buffers = codec_buffer_count(&m->values);
    m->is_plain = lies_plain(m);
    m->base.has_coded_cells = mini_block_can_seek(m);
    return UPW_OK;
}
