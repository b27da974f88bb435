#include "index/text/dictionary_writer.h"

#include "base/interrupt.h"

static uint32_t record_start(const term_records *terms, size_t index) {
    return index < terms->offsets.count ? terms->offsets.at[index] : (uint32_t)terms->records.size;
}

static upw_status add_entry(const term_records *terms, size_t first, page_directory *d,
                            upw_error *err) {
    page_entry entry = {record_start(terms, first) + (uint32_t)(first * TERM_TABLE_BYTES),
                        (uint32_t)first, (uint32_t)d->first_terms.size};
    return VEC_PUSH(d->entries, entry, err);
}

upw_status page_directory_make(const term_records *terms, page_directory *out, upw_error *err) {
    size_t count = terms->offsets.count;
    for (size_t first = 0, end; first < count; first = end) {
        uint32_t start = record_start(terms, first);
        for (end = first + 1; end < count; end++)
            if (record_start(terms, end + 1) - start >= PAGE_RECORD_BYTES) break;
        slice term = slice_of(terms->records.data + start + 1, terms->records.data[start]);
        TRY(VEC_PUSH(out->keys, term_prefix_key(term), err));
        TRY(add_entry(terms, first, out, err));
        TRY(bytes_append(&out->first_terms, term.data, term.size, err));
    }
    return add_entry(terms, count, out, err);
}

static void write_page(const term_records *terms, const page_entry *entry, uint8_t *pages) {
    uint32_t first = entry->terms_before, count = entry[1].terms_before - first;
    uint32_t from = record_start(terms, first), records = entry->start + count * TERM_TABLE_BYTES;
    size_t slot_count = (size_t)count * SLOTS_PER_TERM;
    uint8_t *slots = memset(pages + entry->start, 0, slot_count * sizeof(uint16_t));
    uint8_t *offsets = slots + slot_count * sizeof(uint16_t);
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = terms->hashes.at[first + i];
        uint32_t offset = record_start(terms, first + i) - from;
        size_t at = page_home_slot(count, hash);
        while (load_u16(slots + at * sizeof(uint16_t))) at = at + 1 < slot_count ? at + 1 : 0;
        store_u16(slots + at * sizeof(uint16_t),
                  (uint16_t)((hash & ~(uint64_t)PAGE_OFFSET_MASK) | (offset + 1)));
        store_u32(offsets + i * sizeof offset, records + offset);
    }
    memcpy(pages + records, terms->records.data + from, entry[1].start - records);
}

upw_status pages_write(const term_records *terms, const page_directory *directory, uint8_t *pages,
                       upw_error *err) {
    for (size_t i = 0, work = 0; i < directory->keys.count; i++) {
        const page_entry *entry = &directory->entries.at[i];
        write_page(terms, entry, pages);
        TRY(interrupt_pace(&work, entry[1].start - entry->start, err));
    }
    return UPW_OK;
}

void page_directory_free(page_directory *directory) {
    mem_free(directory->keys.at);
    mem_free(directory->entries.at);
    bytes_free(&directory->first_terms);
    *directory = (page_directory){0};
}
