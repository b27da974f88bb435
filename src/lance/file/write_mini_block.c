/* Writes mini-block pages (mini_block.h). The chunks are planned first, because their table
 * precedes them and because the entries may turn out not to fit. Only encoding a compressed chunk
 * tells its size, so those are kept in memory meanwhile. */
#include "lance/file/bit_packing.h"
#include "lance/file/chunk_encoder.h"
#include "lance/file/mini_block.h"
#include "lance/file/number_encoder.h"

/* Larger chunks suit our scans, which hand a plain one out in place. Smaller ones suit the reading
 * of a row, which may fetch or decode its whole chunk. */
enum { PLAIN_CHUNK_BYTES = 128 << 10, COMPRESSED_CHUNK_BYTES = 8 << 10, MAX_SHIFT = 12 };
/* Larger than its usual size by this factor, a chunk that must be inflated takes fewer values. */
enum { MOST_SKEW = 8 };
/* What the u16 sizes allow, and a bound that keeps a large chunk's offsets within 32 bits. */
enum { MAX_LEVELS = UINT16_MAX / 2, MAX_SMALL_CHUNK = 32760, MAX_LARGE_CHUNK = 64 << 20 };
/* A block has 1,024 levels, so packing fewer than these saves nothing. */
enum { BLOCK_SHIFT = 10, LEAST_PACKED_LEVELS = 128 };
_Static_assert(1 << BLOCK_SHIFT == PACKED_BLOCK_VALUES, "Lance reads one inline block in a chunk");

typedef struct chunker {
    file_output *output;
    chunk_encoder encoder;
    size_t usual_bytes, most_bytes; /* Of a chunk. */
    unsigned usual_shift;           /* log2 of its values. */
    VEC(chunk_range) chunks;
    bytes table, body;
} chunker;

/* Packed values fill a block, since a shorter one would take as much room. */
static void choose_chunk_size(chunker *c) {
    const encoded_values *v = c->encoder.encoded;
    const shredded *s = c->encoder.shredded;
    size_t total = v->values->length, entries = s->levels.count;
    bool packs =
        v->packs_levels && entries >= LEAST_PACKED_LEVELS && (s->levels.rep || s->levels.def);
    bool is_plain = !packs && v->kind == CODEC_FLAT && !v->symbols && !v->of_chunks.scheme;
    c->most_bytes = c->encoder.word_bytes == 4 ? MAX_LARGE_CHUNK : MAX_SMALL_CHUNK;
    c->usual_bytes = v->chunk_bytes ? v->chunk_bytes
                     : is_plain     ? PLAIN_CHUNK_BYTES
                                    : COMPRESSED_CHUNK_BYTES;
    c->usual_bytes = MIN(c->usual_bytes, c->most_bytes * 3 / 4);
    c->usual_shift = is_plain ? MAX_SHIFT : BLOCK_SHIFT;
    if (v->kind == CODEC_FLAT || v->kind == CODEC_SPLIT) {
        chunk_range whole = {.entries = packs ? 0 : entries, .values = total};
        uint64_t size = chunk_plain_size(&c->encoder, whole);
        while (c->usual_shift > 1 && size / total > c->usual_bytes >> c->usual_shift)
            c->usual_shift--;
    }
    /* Inline, a chunk without nulls has no bits at all; but it takes only one block, and pads it.
     */
    bool is_inline = !s->levels.rep && 1 << c->usual_shift >= LEAST_PACKED_LEVELS;
    c->encoder.level_kind = !packs      ? CODEC_FLAT
                            : is_inline ? CODEC_INLINE_PACKED
                                        : CODEC_BIT_PACKED;
}

/* The chunk after `before` with 2^shift values, or else the last. Entries without a value go with
 * the value that follows them. */
static chunk_range next_chunk(const chunker *c, chunk_range before, unsigned shift) {
    const shredded *s = c->encoder.shredded;
    chunk_range k = {.entry = before.entry + before.entries, .value = before.value + before.values};
    size_t left = c->encoder.values.array->length - k.value;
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

/* Gives its size, or 0 if it does not fit. A compressed chunk that fits is added to the body. */
static upw_status try_chunk(chunker *c, chunk_range k, uint64_t *size, upw_error *err) {
    chunk_encoder *e = &c->encoder;
    uint64_t plain = chunk_plain_size(e, k);
    bool is_skewed =
        e->encoded->of_chunks.scheme && k.values > 2 && plain > MOST_SKEW * c->usual_bytes;
    *size = 0;
    if (k.entries > MAX_LEVELS || plain > MAX_LARGE_CHUNK || is_skewed) return UPW_OK;
    size_t before = c->body.size;
    if (!chunks_are_plain(e)) TRY(append_chunk(e, k, &c->body, err));
    *size = chunks_are_plain(e) ? plain : c->body.size - before;
    if (*size > c->most_bytes) {
        c->body.size = before;
        *size = 0;
    }
    return UPW_OK;
}

static upw_status plan_chunks(chunker *c, bool *fits, upw_error *err) {
    size_t total = c->encoder.values.array->length;
    for (chunk_range k = {0}; k.value + k.values < total;) {
        chunk_range before = k;
        unsigned shift = c->usual_shift;
        uint64_t size = 0;
        for (; shift > 0; shift--) {
            k = next_chunk(c, before, shift);
            TRY(try_chunk(c, k, &size, err));
            if (size) break;
        }
        *fits = shift > 0;
        if (!*fits) break;
        uint64_t word =
            (size / CHUNK_ALIGNMENT - 1) << 4 | (k.value + k.values < total ? shift : 0);
        TRY(bytes_append(&c->table, &word, c->encoder.word_bytes, err));
        TRY(VEC_PUSH(c->chunks, k, err));
    }
    return UPW_OK;
}

static upw_status write_chunks(chunker *c, upw_error *err) {
    TRY(output_buffer(c->output, bytes_slice(&c->body), err));
    for (size_t i = 0; chunks_are_plain(&c->encoder) && i < c->chunks.count; i++) {
        c->body.size = 0;
        TRY(append_chunk(&c->encoder, c->chunks.at[i], &c->body, err));
        TRY(output_write(c->output, bytes_slice(&c->body), err));
    }
    return UPW_OK;
}

static upw_status write_dictionary(chunker *c, upw_error *err) {
    c->body.size = 0;
    TRY(append_dictionary(&c->encoder, &c->body, err));
    return output_buffer(c->output, bytes_slice(&c->body), err);
}

static upw_status write_row_index(chunker *c, upw_error *err) {
    levels lv = c->encoder.shredded->levels;
    uint16_t starts_row = c->encoder.shredded->layers.max_rep;
    TRY(output_begin_buffer(c->output, err));
    for (const chunk_range *k = c->chunks.at; k < END_OF(c->chunks.at, c->chunks.count); k++) {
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
    const chunk_encoder *e = &c->encoder;
    const shredded *s = e->shredded;
    const encoded_values *v = e->encoded;
    codec_messages of_rep, of_def, of_values, of_dictionary;
    Pb__Page__MiniBlock m = PB__PAGE__MINI_BLOCK__INIT;
    if (s->levels.rep)
        m.rep_codec = describe_numbers(&of_rep, e->level_kind, 16, bits_needed(s->layers.max_rep));
    if (s->levels.def)
        m.def_codec = describe_numbers(&of_def, e->level_kind, 16, bits_needed(s->layers.max_def));
    Pb__Page__Codec *inner = v->kind == CODEC_FLAT
                                 ? describe_values(&of_values, &e->values)
                                 : describe_numbers(&of_values, v->kind, e->values.shape.bits, 0);
    m.value_codec = describe_compression(&of_values, inner, v->symbols, v->of_chunks.scheme);
    if (v->dictionary) {
        plain_values entries = plain_values_of(&s->leaf->shape, v->dictionary);
        inner = describe_values(&of_dictionary, &entries);
        m.dictionary_codec =
            describe_compression(&of_dictionary, inner, NULL, v->of_dictionary.scheme);
        m.dictionary_size = v->dictionary->length;
    }
    m.n_layers = s->leaf->depth;
    m.layers = (uint32_t *)s->kinds;
    m.value_buffers = chunk_value_buffers(e);
    m.row_index_depth = s->levels.rep != NULL;
    m.value_count = v->values->length;
    m.large_chunks = e->word_bytes == 4;
    Pb__Page__Layout layout = PB__PAGE__LAYOUT__INIT;
    layout.mini_block = &m;
    return output_end_page(c->output, place, s->length, &layout.base, err);
}

static upw_status write_planned(chunker *c, page_place place, upw_error *err) {
    TRY(output_buffer(c->output, bytes_slice(&c->table), err));
    TRY(write_chunks(c, err));
    if (c->encoder.encoded->dictionary) TRY(write_dictionary(c, err));
    if (c->encoder.shredded->levels.rep) TRY(write_row_index(c, err));
    return end_page(c, place, err);
}

upw_status write_mini_block(file_output *o, page_place place, const shredded *s,
                            const encoded_values *encoded, bool *fits, upw_error *err) {
    value_shape shape = s->leaf->shape;
    if (encoded->dictionary)
        TRY(value_shape_of(unsigned_field(encoded->values->width * 8), &shape, err));
    chunker c = {o,
                 {s, encoded, plain_values_of(&shape, encoded->values), CODEC_FLAT,
                  o->version == FILE_V2_1 ? 2 : 4}};
    choose_chunk_size(&c);
    *fits = true;
    upw_status rc = plan_chunks(&c, fits, err);
    if (rc == UPW_OK && *fits) rc = write_planned(&c, place, err);
    chunk_encoder_free(&c.encoder);
    mem_free(c.chunks.at);
    bytes_free(&c.table);
    bytes_free(&c.body);
    return rc;
}
