#include "index/text/dictionary.h"

/* ---- The directory ---- */

term_page dictionary_page(const text_part *part, uint32_t number) {
    if (part->old_offsets)
        return (term_page){NULL, part->old_offsets, 0, part->header.page_bytes,
                           0,    part->header.terms};
    page_entry own = dictionary_entry(part, number), next = dictionary_entry(part, number + 1);
    uint32_t terms = next.terms_before - own.terms_before;
    uint64_t records = own.start + (uint64_t)terms * TERM_TABLE_BYTES;
    if (records > next.start || next.start > part->header.page_bytes) return (term_page){0};
    const uint8_t *slots = part->pages + own.start;
    return (term_page){slots,
                       slots + (size_t)terms * SLOTS_PER_TERM * sizeof(uint16_t),
                       (uint32_t)records,
                       next.start,
                       own.terms_before,
                       terms};
}

slice dictionary_first_term(const text_part *part, uint32_t number) {
    if (part->old_offsets) return text_part_term_at(part, 0);
    uint32_t start = dictionary_entry(part, number).first_term_at;
    uint32_t size = dictionary_entry(part, number + 1).first_term_at - start;
    bool fits = size <= UINT8_MAX && range_fits(start, size, part->first_terms.size);
    return slice_of(part->first_terms.data + (fits ? start : 0), fits ? size : 0);
}

static uint64_t key_of_page(const text_part *part, size_t number) {
    return load_u64(part->keys + number * sizeof(uint64_t));
}

/* The last of the first `count` pages whose key is at most `key`, or else the first. It has no
 * branch that depends on the keys. */
static uint32_t last_key_up_to(const text_part *part, size_t count, uint64_t key) {
    size_t found = 0;
    for (size_t left = count; left > 1; left -= left / 2)
        found += left / 2 & -(size_t)(key_of_page(part, found + left / 2) <= key);
    return (uint32_t)found;
}

uint32_t dictionary_place(const text_part *part, slice term, uint64_t key) {
    uint32_t high = last_key_up_to(part, part->header.pages, key);
    if (high == 0 || key_of_page(part, high) != key) return high;
    /* Only the terms themselves can tell apart the pages with this key. */
    uint32_t low = key_of_page(part, high - 1) != key ? high - 1
                   : key                              ? last_key_up_to(part, high, key - 1)
                                                      : 0;
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        if (slice_compare(dictionary_first_term(part, middle), term) <= 0)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

upw_status dictionary_page_for(const text_part *part, const sought_term *term, term_page *out,
                               upw_error *err) {
    *out = (term_page){0};
    if (part->header.pages == 0) return UPW_OK;
    uint32_t number = dictionary_place(part, term->text, term->key);
    term_page page = dictionary_page(part, number);
    if (page.terms == 0) return FAIL_DAMAGED(err, "the directory of terms");
    if (page.terms > 1 || slice_equal(dictionary_first_term(part, number), term->text)) *out = page;
    return UPW_OK;
}

term_page dictionary_page_at(const text_part *part, uint32_t place) {
    if (part->header.pages == 0) return (term_page){0};
    uint32_t low = 0, high = part->header.pages - 1;
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        if (dictionary_entry(part, middle).terms_before <= place)
            low = middle;
        else
            high = middle - 1;
    }
    return dictionary_page(part, low);
}

/* ---- Pages ---- */

uint32_t page_terms_before(const text_part *part, const term_page *page, slice term) {
    uint32_t low = 0, high = page->terms;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (slice_compare(page_term(part, page, middle), term) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

upw_status page_list_of(const text_part *part, const term_page *page, slice term,
                        posting_list *list, upw_error *err) {
    uint64_t counter = 0;
    const uint8_t *from = term.size ? text_varint_read(term.data + term.size, &counter) : NULL;
    if (!from || counter > part->header.counters ||
        !posting_list_open(from, part->pages + page->end, part->header.rows, list))
        return FAIL_DAMAGED(err, "a term's record");
    list->counter = (uint32_t)counter;
    return UPW_OK;
}

static upw_status find_without_slots(const text_part *part, const term_page *page, slice term,
                                     posting_list *list, upw_error *err) {
    slice found = page_term(part, page, page_terms_before(part, page, term));
    return slice_equal(found, term) ? page_list_of(part, page, found, list, err) : UPW_OK;
}

upw_status page_find_term(const text_part *part, const term_page *page, const sought_term *term,
                          posting_list *list, upw_error *err) {
    *list = (posting_list){0};
    if (page->terms == 0) return UPW_OK;
    if (!page->slots) return find_without_slots(part, page, term->text, list, err);
    size_t slots = (size_t)page->terms * SLOTS_PER_TERM;
    size_t at = page_home_slot(page->terms, term->hash);
    for (size_t probes = 0; probes < slots; probes++, at = at + 1 < slots ? at + 1 : 0) {
        uint16_t slot = load_u16(page->slots + at * sizeof slot);
        if (slot == 0) return UPW_OK;
        if (!slot_matches(slot, term->hash)) continue;
        slice found =
            page_term_of_record(part, page, page->records + (slot & PAGE_OFFSET_MASK) - 1);
        if (slice_equal(found, term->text)) return page_list_of(part, page, found, list, err);
    }
    return FAIL_DAMAGED(err, "the table of terms");
}

/* ---- Whole parts ---- */

slice text_part_term_at(const text_part *part, uint32_t place) {
    term_page page = dictionary_page_at(part, place);
    return page_term(part, &page, place - page.terms_before);
}

uint32_t text_part_terms_before(const text_part *part, slice term) {
    if (part->header.pages == 0) return 0;
    term_page page = dictionary_page(part, dictionary_place(part, term, term_prefix_key(term)));
    uint32_t before = page.terms_before + page_terms_before(part, &page, term);
    return MIN(before, part->header.terms);
}
