#include "index/text/part.h"

#include "index/text/dictionary.h"

enum {
    FIRST_FORMAT_VERSION = 1,
    /* Fetching more with the head costs less than a further request. So a part up to this size is
     * fetched whole, and one of up to so many rows with their lengths. */
    SMALL_PART_BYTES = 64 << 10,
    FEW_ROWS = 64 << 10
};

/* The bytes that the sections so far have left. */
typedef struct section_cutter {
    slice rest;
    bool overran;
} section_cutter;

static const uint8_t *cut_section(section_cutter *c, uint64_t size) {
    const uint8_t *start = c->rest.data;
    if (size > c->rest.size)
        c->overran = true;
    else
        c->rest = slice_of(start + size, c->rest.size - size);
    return start;
}

/* Reads the head up to the next section, which must leave room for the padding. */
static upw_status need_head(const text_part *part, const section_cutter *c, upw_error *err) {
    if (c->overran || c->rest.size < PACKED_PADDING) return FAIL_DAMAGED(err, "the header");
    return bytes_make_ready(part->source,
                            slice_of(part->stored.data, part->stored.size - c->rest.size), err);
}

static upw_status place_directory(text_part *part, section_cutter *c, upw_error *err) {
    uint64_t pages = part->header.pages;
    part->keys = cut_section(c, pages * sizeof(uint64_t));
    part->entries = cut_section(c, (pages + 1) * sizeof(page_entry));
    TRY(need_head(part, c, err));
    part->first_terms.size = dictionary_entry(part, part->header.pages).first_term_at;
    part->first_terms.data = cut_section(c, part->first_terms.size);
    return need_head(part, c, err);
}

static upw_status place_rows_and_terms(text_part *part, section_cutter *c, upw_error *err) {
    const text_part_header *h = &part->header;
    if (h->rows > PART_MAX_COUNT || h->documents > h->rows || h->length_bits == 0 ||
        h->length_bits != row_length_bits(h->length_bits) || h->counters > h->terms ||
        h->terms > h->page_bytes || h->pages > h->terms ||
        h->total_length > (uint64_t)h->documents * PART_MAX_COUNT)
        return FAIL_DAMAGED(err, "the header");
    part->lengths =
        row_lengths_at(cut_section(c, packed_size(h->rows, h->length_bits)), h->length_bits);
    part->present = cut_section(c, bit_bytes(h->rows));
    part->pages = cut_section(c, h->page_bytes);
    part->positions = cut_section(c, h->position_bytes);
    return UPW_OK;
}

/* Version 1 has the size of its hash table in place of `pages`, and 0, 1 or 2 for lengths of 8, 16
 * or 32 bits. */
static upw_status place_first_format(text_part *part, section_cutter *c, upw_error *err) {
    text_part_header *h = &part->header;
    uint64_t slots = h->pages;
    h->pages = h->terms > 0;
    h->length_bits = h->length_bits <= 2 ? 8u << h->length_bits : 0;
    TRY(place_rows_and_terms(part, c, err));
    part->old_offsets = cut_section(c, (uint64_t)h->terms * sizeof(uint32_t));
    cut_section(c, slots * sizeof(uint32_t));
    TRY(text_part_load(part, err));
    part->source = NULL;
    return UPW_OK;
}

/* Sets the pointers to the sections, which must fill the bytes exactly. */
static upw_status place_sections(text_part *part, upw_error *err) {
    section_cutter c = {part->stored};
    cut_section(&c, sizeof part->header);
    TRY(need_head(part, &c, err));
    memcpy(&part->header, part->stored.data, sizeof part->header);
    if (part->header.version == FIRST_FORMAT_VERSION) {
        TRY(place_first_format(part, &c, err));
    } else if (part->header.version == TEXT_FORMAT_VERSION) {
        TRY(place_directory(part, &c, err));
        TRY(place_rows_and_terms(part, &c, err));
    } else {
        return FAIL(err, UPW_UNSUPPORTED, "text index: format version %u, where %d is supported",
                    part->header.version, TEXT_FORMAT_VERSION);
    }
    return c.overran || c.rest.size != PACKED_PADDING ? FAIL_DAMAGED(err, "the header") : UPW_OK;
}

static upw_status open_part(buffer *owner, blob *source, slice stored, text_part **out,
                            upw_error *err) {
    text_part opened = {.source = source, .stored = stored};
    TRY(place_sections(&opened, err));
    text_part *part = mem_dup(&opened, sizeof opened);
    if (!part) return FAIL_MEMORY(err);
    part->pivot = bm25_for(text_part_totals(&part->header)).pivot;
    atomic_init(&part->has_lengths, !part->source);
    part->owner = buffer_ref(owner);
    refs_init(&part->refs);
    live_cache_init(&part->live);
    *out = part;
    return UPW_OK;
}

upw_status text_part_open(buffer *owner, slice stored, text_part **out, upw_error *err) {
    return open_part(owner, NULL, stored, out, err);
}

upw_status text_part_open_blob(blob *source, size_t offset, text_part **out, upw_error *err) {
    slice stored = slice_of(source->bytes.data + offset, source->bytes.size - offset);
    return open_part(&source->bytes, source, stored, out, err);
}

upw_status text_part_share(const text_part *part, text_part **out, upw_error *err) {
    return open_part(part->owner, part->source, part->stored, out, err);
}

upw_status text_part_load(const text_part *part, upw_error *err) {
    return part->source ? blob_need_all(part->source, err) : UPW_OK;
}

slice text_part_bytes(const text_part *part) {
    return part->stored;
}

size_t text_part_head_bytes(const text_part *part) {
    if (part->stored.size <= SMALL_PART_BYTES) return part->stored.size;
    const uint8_t *end =
        part->header.rows <= FEW_ROWS ? part->pages + PACKED_PADDING : part->lengths.data;
    return (size_t)(end - part->stored.data);
}

/* The directory of rows of a hundred words takes about a quarter of a byte for each. */
size_t text_part_expected_head_bytes(uint32_t rows) {
    return SMALL_PART_BYTES + (rows <= FEW_ROWS ? (size_t)rows * 2 : rows / 4);
}

bool text_part_is_outdated(const text_part *part) {
    return part->header.version != TEXT_FORMAT_VERSION;
}

uint32_t text_part_rows(const text_part *part) {
    return part->header.rows;
}

text_part *text_part_ref(const text_part *part) {
    if (part) refs_add(&((text_part *)part)->refs);
    return (text_part *)part;
}

void text_part_unref(const text_part *part) {
    text_part *owned = (text_part *)part;
    if (!owned || !refs_drop(&owned->refs)) return;
    live_cache_free(&owned->live);
    buffer_unref(owned->owner);
    mem_free(owned);
}
