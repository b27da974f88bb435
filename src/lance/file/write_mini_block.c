/* Writes uncompressed mini-block pages (mini_block.h). The chunks are planned first, because their
 * table precedes them and because the entries may turn out not to fit. */
#include "arrow/dictionary.h"
#include "lance/file/mini_block.h"
#include "lance/file/page_writer.h"

/* Larger chunks suit our scans, which hand each one out in place. Smaller ones suit Lance's takes,
 * which read a whole chunk. */
enum { CHUNK_BYTES = 128 << 10, MAX_SHIFT = 12 };
/* What the u16 sizes allow, and a bound that keeps a large chunk's offsets within 32 bits. */
enum { MAX_LEVELS = UINT16_MAX / 2, MAX_SMALL_CHUNK = 32760, MAX_LARGE_CHUNK = 64 << 20 };

typedef struct planned_chunk {
    size_t entry, entries, value, values;
} planned_chunk;

typedef struct chunker {
    file_output *output;
    const shredded *shredded;
    plain_values values; /* The indices, if there is a dictionary. */
    array *dictionary;
    size_t word_bytes;
    VEC(planned_chunk) chunks;
    bytes table, scratch;
} chunker;

/* The sizes of a chunk's buffers, levels first. Returns their number. */
static size_t buffer_sizes(const chunker *c, planned_chunk k, uint64_t *sizes) {
    const plain_values *v = &c->values;
    size_t count = 0;
    if (c->shredded->levels.rep) sizes[count++] = k.entries * 2;
    if (c->shredded->levels.def) sizes[count++] = k.entries * 2;
    for (unsigned d = 0; d < v->shape.list_depth; d++)
        if (v->bitmaps[d]) sizes[count++] = bit_bytes(k.values * v->shape.items[d + 1]);
    if (v->offset_bytes) {
        size_t text = array_offset(v->array, k.value + k.values) - array_offset(v->array, k.value);
        sizes[count++] = round_up((k.values + 1) * v->offset_bytes + text, v->offset_bytes);
    } else {
        sizes[count++] = bit_bytes(k.values * v->shape.bits);
    }
    return count;
}

static size_t level_buffers(const chunker *c) {
    return !!c->shredded->levels.rep + !!c->shredded->levels.def;
}

static uint64_t chunk_size(const chunker *c, planned_chunk k) {
    uint64_t sizes[2 + MAX_CHUNK_BUFFERS];
    size_t count = buffer_sizes(c, k, sizes), with_levels = level_buffers(c);
    uint64_t size = 2 + 2 * with_levels + (count - with_levels) * c->word_bytes;
    for (size_t i = 0; i < count; i++) size = round_up(size, CHUNK_ALIGNMENT) + sizes[i];
    return round_up(size, CHUNK_ALIGNMENT);
}

/* The chunk after `before` with 2^shift values, or else the last. Entries without a value go with
 * the value that follows them. */
static planned_chunk next_chunk(const chunker *c, planned_chunk before, unsigned shift) {
    const shredded *s = c->shredded;
    planned_chunk k = {.entry = before.entry + before.entries,
                       .value = before.value + before.values};
    size_t left = c->values.array->length - k.value;
    k.values = k.entries = MIN((size_t)1 << shift, left);
    if (k.values == left) {
        k.entries = s->levels.count - k.entry;
    } else if (s->levels.rep && s->levels.def) {
        k.entries = 0;
        for (size_t seen = 0; seen < k.values && k.entries <= MAX_LEVELS; k.entries++)
            seen += s->levels.def[k.entry + k.entries] <= s->layers.max_value_def;
    }
    return k;
}

static upw_status plan_chunks(chunker *c, bool *fits, upw_error *err) {
    size_t total = c->values.array->length;
    size_t limit = c->word_bytes == 4 ? MAX_LARGE_CHUNK : MAX_SMALL_CHUNK;
    uint64_t size =
        chunk_size(c, (planned_chunk){.entries = c->shredded->levels.count, .values = total});
    unsigned usual = MAX_SHIFT;
    while (usual > 1 && (size << usual) / total > MIN((size_t)CHUNK_BYTES, limit * 3 / 4)) usual--;
    for (planned_chunk k = {0}; k.value + k.values < total;) {
        planned_chunk before = k;
        unsigned shift = usual;
        for (; shift > 0; shift--) {
            k = next_chunk(c, before, shift);
            size = chunk_size(c, k);
            if (size <= limit && k.entries <= MAX_LEVELS) break;
        }
        *fits = shift > 0;
        if (!*fits) break;
        uint64_t word =
            (size / CHUNK_ALIGNMENT - 1) << 4 | (k.value + k.values < total ? shift : 0);
        TRY(bytes_append(&c->table, &word, c->word_bytes, err));
        TRY(VEC_PUSH(c->chunks, k, err));
    }
    return UPW_OK;
}

static upw_status write_padded(chunker *c, slice data, upw_error *err) {
    TRY(output_write(c->output, data, err));
    return output_pad(c->output, CHUNK_ALIGNMENT, err);
}

static upw_status write_bits(chunker *c, const uint8_t *bits, size_t start, size_t count,
                             upw_error *err) {
    c->scratch.size = 0;
    TRY(append_bit_range(&c->scratch, bits, start, count, err));
    return output_write(c->output, bytes_slice(&c->scratch), err);
}

/* Offsets that begin at `origin`, and the bytes. */
static upw_status write_strings(chunker *c, const array *a, size_t start, size_t count,
                                size_t origin, upw_error *err) {
    size_t first = array_offset(a, start), width = type_is_large(a->type) ? 8 : 4;
    c->scratch.size = 0;
    TRY(bytes_reserve(&c->scratch, (count + 1) * width, err));
    uint8_t *to = c->scratch.data;
    const uint8_t *from = (const uint8_t *)a->offsets + start * width;
    if (width == 4)
        for (size_t i = 0; i <= count; i++)
            store_u32(to + 4 * i, load_u32(from + 4 * i) + (uint32_t)(origin - first));
    else
        for (size_t i = 0; i <= count; i++)
            store_u64(to + 8 * i, load_u64(from + 8 * i) + origin - first);
    TRY(output_write(c->output, slice_of(to, (count + 1) * width), err));
    size_t size = array_offset(a, start + count) - first;
    return output_write(c->output, slice_of((const uint8_t *)a->values + first, size), err);
}

static upw_status write_header(chunker *c, planned_chunk k, upw_error *err) {
    uint64_t sizes[2 + MAX_CHUNK_BUFFERS], entries = level_buffers(c) ? k.entries : 0;
    size_t count = buffer_sizes(c, k, sizes);
    c->scratch.size = 0;
    TRY(bytes_append(&c->scratch, &entries, 2, err));
    for (size_t i = 0; i < count; i++)
        TRY(bytes_append(&c->scratch, &sizes[i], i < level_buffers(c) ? 2 : c->word_bytes, err));
    return write_padded(c, bytes_slice(&c->scratch), err);
}

static upw_status write_chunk(chunker *c, planned_chunk k, upw_error *err) {
    const plain_values *v = &c->values;
    levels lv = levels_range(c->shredded->levels, k.entry, k.entry + k.entries);
    TRY(write_header(c, k, err));
    if (lv.rep) TRY(write_padded(c, slice_of(lv.rep, lv.count * 2), err));
    if (lv.def) TRY(write_padded(c, slice_of(lv.def, lv.count * 2), err));
    for (unsigned d = 0; d < v->shape.list_depth; d++) {
        size_t items = v->shape.items[d + 1];
        if (v->bitmaps[d])
            TRY(write_bits(c, v->bitmaps[d], k.value * items, k.values * items, err));
        TRY(output_pad(c->output, CHUNK_ALIGNMENT, err));
    }
    size_t bits = v->shape.bits;
    if (v->offset_bytes)
        TRY(write_strings(c, v->array, k.value, k.values, (k.values + 1) * v->offset_bytes, err));
    else if (v->shape.layout == LAYOUT_BITS)
        TRY(write_bits(c, v->items, k.value * bits, k.values * bits, err));
    else
        TRY(output_write(c->output,
                         slice_of(v->items + k.value * (bits / 8), k.values * (bits / 8)), err));
    return output_pad(c->output, CHUNK_ALIGNMENT, err);
}

static upw_status write_dictionary(chunker *c, upw_error *err) {
    const array *a = c->dictionary;
    TRY(output_begin_buffer(c->output, err));
    if (a->type == TYPE_BOOL) return write_bits(c, a->values, 0, a->length, err);
    if (!a->offsets) return output_write(c->output, slice_of(a->values, a->length * a->width), err);
    size_t width = type_is_large(a->type) ? 8 : 4;
    const uint64_t header[] = {width * 8, (a->length + 3) * width};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        TRY(output_write(c->output, slice_of(&header[i], width), err));
    return write_strings(c, a, 0, a->length, 0, err);
}

static upw_status write_row_index(chunker *c, upw_error *err) {
    levels lv = c->shredded->levels;
    uint16_t starts_row = c->shredded->layers.max_rep;
    TRY(output_begin_buffer(c->output, err));
    for (const planned_chunk *k = c->chunks.at; k < END_OF(c->chunks.at, c->chunks.count); k++) {
        uint64_t counts[2] = {0}; /* Rows that end, and entries after the last of them. */
        for (size_t next = k->entry + 1; next <= k->entry + k->entries; next++) {
            bool ends_row = next == lv.count || lv.rep[next] == starts_row;
            counts[0] += ends_row;
            counts[1] = ends_row ? 0 : counts[1] + 1;
        }
        TRY(output_write(c->output, slice_of(counts, sizeof counts), err));
    }
    return UPW_OK;
}

static upw_status end_page(const chunker *c, page_place place, upw_error *err) {
    const shredded *s = c->shredded;
    plain_codec of_levels, of_values, of_dictionary;
    uint64_t sizes[2 + MAX_CHUNK_BUFFERS];
    Pb__Page__MiniBlock m = PB__PAGE__MINI_BLOCK__INIT;
    if (s->levels.rep) m.rep_codec = describe_flat(&of_levels, 16);
    if (s->levels.def) m.def_codec = describe_flat(&of_levels, 16);
    m.value_codec = describe_values(&of_values, &c->values);
    if (c->dictionary) {
        plain_values entries = plain_values_of(&s->leaf->shape, c->dictionary);
        m.dictionary_codec = describe_values(&of_dictionary, &entries);
        m.dictionary_size = c->dictionary->length;
    }
    m.n_layers = s->leaf->depth;
    m.layers = (uint32_t *)s->kinds;
    m.value_buffers = buffer_sizes(c, (planned_chunk){0}, sizes) - level_buffers(c);
    m.row_index_depth = s->levels.rep != NULL;
    m.value_count = c->values.array->length;
    m.large_chunks = c->word_bytes == 4;
    Pb__Page__Layout layout = PB__PAGE__LAYOUT__INIT;
    layout.mini_block = &m;
    return output_end_page(c->output, place, s->length, &layout.base, err);
}

static upw_status write_planned(chunker *c, page_place place, upw_error *err) {
    TRY(output_buffer(c->output, bytes_slice(&c->table), err));
    TRY(output_begin_buffer(c->output, err));
    for (size_t i = 0; i < c->chunks.count; i++) TRY(write_chunk(c, c->chunks.at[i], err));
    if (c->dictionary) TRY(write_dictionary(c, err));
    if (c->shredded->levels.rep) TRY(write_row_index(c, err));
    return end_page(c, place, err);
}

upw_status write_mini_block(file_output *o, page_place place, const shredded *s, bool *fits,
                            upw_error *err) {
    const field *f = leaf_field(s->leaf);
    chunker c = {o, s, plain_values_of(&s->leaf->shape, s->values)};
    c.word_bytes = o->version == FILE_V2_1 ? 2 : 4;

    array *indices = NULL;
    upw_status rc = UPW_OK;
    *fits = true;
    if (f->dictionary_index != TYPE_NULL) {
        rc = dictionary_encode(f, s->values, &indices, &c.dictionary, err);
        *fits = rc != UPW_LIMIT;
        if (rc != UPW_OK) goto done;
        value_shape shape;
        CHECK(value_shape_of(unsigned_field(indices->width * 8), &shape, err));
        c.values = plain_values_of(&shape, indices);
    }
    CHECK(plan_chunks(&c, fits, err));
    if (*fits) CHECK(write_planned(&c, place, err));
done:
    array_unref(indices);
    array_unref(c.dictionary);
    mem_free(c.chunks.at);
    bytes_free(&c.table);
    bytes_free(&c.scratch);
    return *fits ? rc : UPW_OK;
}
