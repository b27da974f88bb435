#include "index/text/writer.h"

#include "base/interrupt.h"
#include "index/text/dictionary_writer.h"

/* Shorter lists are counted against the dead rows faster than a cached count is fetched. */
enum { CACHED_COUNT_POSTINGS = 16 };

upw_status text_part_check_rows(uint64_t rows, upw_error *err) {
    if (rows <= PART_MAX_COUNT) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "text index: a part holds at most %u rows", PART_MAX_COUNT);
}

upw_status text_part_report_progress(const build_control *control, size_t rows, upw_error *err) {
    TRY(interrupt_check(err));
    if (!control || !control->advance || control->advance(control->context, rows)) return UPW_OK;
    return FAIL(err, UPW_CANCELLED, "building the text index was cancelled");
}

/* A null row gets the length 0. */
static void pack_lengths(const uint32_t *lengths, size_t rows, unsigned bits, uint8_t *to) {
    for (size_t start = 0; start < rows; start += PACKED_BLOCK) {
        uint32_t block[PACKED_BLOCK];
        size_t count = MIN(rows - start, PACKED_BLOCK);
        for (size_t i = 0; i < count; i++)
            block[i] = lengths[start + i] == NO_DOCUMENT ? 0 : lengths[start + i];
        to = packed_write(to, bits, block, count);
    }
}

upw_status text_part_writer_start(text_part_writer *w, uint64_t fingerprint,
                                  const uint32_t *lengths, uint32_t rows, upw_error *err) {
    text_part_header h = {.version = TEXT_FORMAT_VERSION, .rows = rows, .fingerprint = fingerprint};
    uint32_t longest = 0;
    for (uint32_t row = 0; row < rows; row++) {
        if (lengths[row] == NO_DOCUMENT) continue;
        h.documents++;
        h.total_length += lengths[row];
        longest = MAX(longest, lengths[row]);
    }
    h.length_bits = row_length_bits(packed_width_of(longest));
    *w = (text_part_writer){.header = h, .pivot = bm25_for(text_part_totals(&h)).pivot};

    size_t length_bytes = packed_size(rows, h.length_bits);
    TRY(bytes_append_zeros(&w->rows, length_bytes + bit_bytes(rows) + PACKED_PADDING, err));
    w->rows.size -= PACKED_PADDING;
    pack_lengths(lengths, rows, h.length_bits, w->rows.data);
    /* Only now, as the last lengths spill zeros into these bits. */
    for (uint32_t row = 0; row < rows; row++)
        if (lengths[row] != NO_DOCUMENT) bit_set(w->rows.data + length_bytes, row);
    return UPW_OK;
}

/* Writes a record up to its list. */
static inline upw_status start_record(term_records *r, slice term, uint64_t hash, size_t list_count,
                                      upw_error *err) {
    TRY(VEC_PUSH(r->offsets, (uint32_t)r->records.size, err));
    TRY(VEC_PUSH(r->hashes, hash, err));
    TRY(bytes_reserve(&r->records, 1 + term.size + TEXT_VARINT_BYTES, err));
    uint8_t *to = r->records.data + r->records.size;
    *to++ = (uint8_t)term.size;
    memcpy(to, term.data, term.size);
    to = text_varint_write(to + term.size, list_count >= CACHED_COUNT_POSTINGS ? ++r->counters : 0);
    r->records.size = (size_t)(to - r->records.data);
    return UPW_OK;
}

static upw_status check_size(const term_records *r, upw_error *err) {
    if (pages_size(r) <= UINT32_MAX) return UPW_OK;
    return FAIL(err, UPW_LIMIT, "text index: a part holds at most 4 GiB of terms and postings");
}

upw_status term_records_add(term_records *to, const text_part_writer *w, slice term,
                            const postings *p, upw_error *err) {
    if (p->rows.count == 0) return UPW_OK;
    TRY(start_record(to, term, term_hash(term), p->rows.count, err));
    row_lengths lengths = row_lengths_at(w->rows.data, w->header.length_bits);
    TRY(postings_write(p, &lengths, w->pivot, &to->records, &to->positions, err));
    return check_size(to, err);
}

/* The numbers of counters and the places of positions are varints that count from the start of the
 * part, so the records are written anew around their packed postings. */
upw_status term_records_move(term_records *to, term_records *piece, upw_error *err) {
    for (size_t i = 0; i < piece->offsets.count; i++) {
        const uint8_t *record = piece->records.data + piece->offsets.at[i];
        size_t end = i + 1 < piece->offsets.count ? piece->offsets.at[i + 1] : piece->records.size;
        slice term = slice_of(record + 1, *record);
        uint64_t counter;
        posting_list list;
        if (!posting_list_open(text_varint_read(term.data + term.size, &counter),
                               piece->records.data + end, PART_MAX_COUNT, &list))
            ASSERT(false);
        TRY(start_record(to, term, piece->hashes.at[i], list.count, err));
        TRY(posting_list_copy(&list, to->positions.size, &to->records, err));
    }
    TRY(bytes_append(&to->positions, piece->positions.data, piece->positions.size, err));
    piece->records.size = piece->positions.size = piece->offsets.count = piece->hashes.count = 0;
    piece->counters = 0;
    return check_size(to, err);
}

void term_records_free(term_records *r) {
    bytes_free(&r->records);
    bytes_free(&r->positions);
    mem_free(r->offsets.at);
    mem_free(r->hashes.at);
    *r = (term_records){0};
}

/* Moves `*to` past the copy. */
static upw_status copy_section(slice from, uint8_t **to, upw_error *err) {
    enum { STEP_BYTES = 8 << 20 };
    for (size_t at = 0; at < from.size; at += STEP_BYTES) {
        if (at) TRY(interrupt_check(err));
        *to = mempcpy(*to, from.data + at, MIN(STEP_BYTES, from.size - at));
    }
    return UPW_OK;
}

static upw_status write_sections(text_part_writer *w, const page_directory *d, buffer **out,
                                 upw_error *err) {
    text_part_header *h = &w->header;
    h->terms = (uint32_t)w->terms.offsets.count;
    h->counters = w->terms.counters;
    h->pages = (uint32_t)d->keys.count;
    h->page_bytes = (uint32_t)pages_size(&w->terms);
    h->position_bytes = w->terms.positions.size;
    slice before_pages[] = {slice_of(h, sizeof *h),
                            slice_of(d->keys.at, d->keys.count * sizeof *d->keys.at),
                            slice_of(d->entries.at, d->entries.count * sizeof *d->entries.at),
                            bytes_slice(&d->first_terms), bytes_slice(&w->rows)};
    size_t size = h->page_bytes + h->position_bytes + PACKED_PADDING;
    for (size_t i = 0; i < COUNT_OF(before_pages); i++) size += before_pages[i].size;

    TRY(buffer_new(size, out, err));
    uint8_t *to = (*out)->data;
    for (size_t i = 0; i < COUNT_OF(before_pages); i++)
        TRY(copy_section(before_pages[i], &to, err));
    TRY(pages_write(&w->terms, d, to, err));
    to += h->page_bytes;
    TRY(copy_section(bytes_slice(&w->terms.positions), &to, err));
    memset(to, 0, PACKED_PADDING);
    return UPW_OK;
}

upw_status text_part_writer_finish(text_part_writer *w, text_part **out, upw_error *err) {
    upw_status rc;
    page_directory directory = {0};
    buffer *stored = NULL;
    CHECK(page_directory_make(&w->terms, &directory, err));
    CHECK(write_sections(w, &directory, &stored, err));
    rc = text_part_open(stored, buffer_slice(stored), out, err);
done:
    buffer_unref(stored);
    page_directory_free(&directory);
    return rc;
}

void text_part_writer_free(text_part_writer *w) {
    bytes_free(&w->rows);
    term_records_free(&w->terms);
    *w = (text_part_writer){0};
}
