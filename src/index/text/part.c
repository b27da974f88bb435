#include "index/text/part.h"

/* Sets the pointers to the sections; false unless they fill the bytes exactly. */
static bool place_sections(text_part *part) {
    const text_part_header *h = &part->header;
    if (h->rows > PART_MAX_COUNT || h->documents > h->rows || h->length_shift > 2 ||
        h->counters > h->terms || h->slots <= h->terms || h->position_bytes > part->stored.size ||
        h->total_length > (uint64_t)h->documents * PART_MAX_COUNT)
        return false;
    uint64_t present = sizeof *h + ((uint64_t)h->rows << h->length_shift);
    uint64_t records = present + bit_bytes(h->rows), positions = records + h->record_bytes;
    uint64_t offsets = positions + h->position_bytes, slots = offsets + (uint64_t)h->terms * 4;
    if (slots + (uint64_t)h->slots * 4 + PACKED_PADDING != part->stored.size) return false;
    const uint8_t *start = part->stored.data;
    part->lengths = row_lengths_at(start + sizeof *h, h->length_shift);
    part->present = start + present;
    part->records = start + records;
    part->positions = start + positions;
    part->offsets = start + offsets;
    part->slots = start + slots;
    return true;
}

upw_status text_part_open(buffer *owner, slice stored, text_part **out, upw_error *err) {
    text_part opened = {.stored = stored};
    if (stored.size < sizeof opened.header) return FAIL_DAMAGED(err, "the header");
    memcpy(&opened.header, stored.data, sizeof opened.header);
    if (opened.header.version != TEXT_FORMAT_VERSION)
        return FAIL(err, UPW_UNSUPPORTED, "text index: format version %u, where %d is supported",
                    opened.header.version, TEXT_FORMAT_VERSION);
    if (!place_sections(&opened)) return FAIL_DAMAGED(err, "the header");
    text_part *part = mem_dup(&opened, sizeof opened);
    if (!part) return FAIL_MEMORY(err);
    part->offset_mask = slot_offset_mask(part->header.record_bytes);
    part->pivot = bm25_for(text_part_totals(&part->header)).pivot;
    part->owner = buffer_ref(owner);
    refs_init(&part->refs);
    live_cache_init(&part->live);
    *out = part;
    return UPW_OK;
}

upw_status text_part_share(const text_part *part, text_part **out, upw_error *err) {
    return text_part_open(part->owner, part->stored, out, err);
}

slice text_part_bytes(const text_part *part) {
    return part->stored;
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

upw_status part_list_of(const text_part *part, slice term, posting_list *list, upw_error *err) {
    uint64_t counter;
    const uint8_t *from = text_varint_read(term.data + term.size, &counter);
    if (term.size == 0 || counter > part->header.counters ||
        !posting_list_open(from, part->records + part->header.record_bytes, part->header.rows,
                           list))
        return FAIL_DAMAGED(err, "a term's record");
    list->counter = (uint32_t)counter;
    return UPW_OK;
}

upw_status text_part_find_term(const text_part *part, slice term, uint64_t hash, posting_list *list,
                               upw_error *err) {
    uint32_t slots = part->header.slots, mask = part->offset_mask;
    size_t at = term_home_slot(hash, slots);
    for (uint32_t probes = 0; probes < slots; probes++, at = at + 1 < slots ? at + 1 : 0) {
        uint32_t slot = load_u32(part->slots + at * 4);
        if (slot == 0) {
            *list = (posting_list){0};
            return UPW_OK;
        }
        if ((slot ^ (uint32_t)hash) & ~mask) continue;
        slice found = text_part_term_of_record(part, (slot & mask) - 1);
        if (slice_equal(found, term)) return part_list_of(part, found, list, err);
    }
    return FAIL_DAMAGED(err, "the table of terms");
}
