#include "index/text/look_up.h"

/* A further request costs about as much as the first of these, and a round trip as the second. */
enum { REQUEST_BYTES = 128 << 10, ROUND_TRIP_BYTES = 4 << 20 };

typedef struct term_finder {
    text_plan *plan;
    size_t part_count;
    missing_ranges missing;
} term_finder;

static uint32_t term_count_of(const text_plan *plan, const placed_part *placed) {
    return plan->columns[placed->column].term_count;
}

/* The place of the first of the part's terms in the plan's `by_column` and `sought`. */
static uint32_t first_term_of(const text_plan *plan, const placed_part *placed) {
    return plan->columns[placed->column].first_term;
}

/* The page of each of the part's terms. One that is not ready is left without terms. */
static term_page *pages_of(const text_plan *plan, const placed_part *placed) {
    return plan->pages + (placed->lists - plan->lists);
}

/* ---- Lengths ---- */

static bool has_lengths(const text_part *part) {
    return atomic_load_explicit(&part->has_lengths, memory_order_acquire);
}

static slice all_lengths(const text_part *part) {
    const uint8_t *end = text_part_has_nulls(part) ? part->pages : part->present;
    return slice_of(part->lengths.data, (size_t)(end - part->lengths.data) + PACKED_PADDING);
}

static bool check_all_lengths(text_part *part, missing_ranges *missing) {
    if (LIKELY(has_lengths(part))) return true;
    if (!missing_check(missing, part->source, all_lengths(part))) return false;
    atomic_store_explicit(&part->has_lengths, true, memory_order_release);
    return true;
}

static upw_status check_lengths_in_list(const text_part *part, const posting_list *list,
                                        missing_ranges *missing, upw_error *err) {
    posting_cursor c;
    c.damaged = false;
    for (posting_cursor_open(&c, part, 0, list); posting_cursor_load(&c); c.block++)
        for (uint32_t i = 0; i < c.count; i++)
            missing_check(missing, part->source, row_length_bytes(&part->lengths, c.rows[i]));
    return c.damaged ? FAIL_DAMAGED(err, "a posting list") : UPW_OK;
}

/* The lengths of ten million rows take over 10 MB. A search for an order number needs one. */
static upw_status check_lengths(term_finder *f, const placed_part *placed, upw_error *err) {
    text_part *part = placed->part;
    if (LIKELY(has_lengths(part))) return UPW_OK;
    uint64_t rows = 0;
    uint32_t count = term_count_of(f->plan, placed);
    for (uint32_t i = 0; i < count; i++) rows += placed->lists[i].count;
    if (rows * REQUEST_BYTES >= all_lengths(part).size ||
        live_has_gone_rows(part, placed->first, placed->mask) ||
        bytes_are_ready(part->source, all_lengths(part))) {
        check_all_lengths(part, &f->missing);
        return UPW_OK;
    }
    for (uint32_t i = 0; i < count; i++)
        TRY(check_lengths_in_list(part, &placed->lists[i], &f->missing, err));
    return UPW_OK;
}

/* While pages are on their way, nobody knows which lengths will be needed. If they are few, asking
 * for them all is quicker than waiting to know. */
static void ask_for_lengths_early(term_finder *f) {
    const placed_part *first = f->plan->placed_parts, *end = first + f->part_count;
    uint64_t size = 0;
    for (const placed_part *placed = first; placed < end; placed++)
        if (!has_lengths(placed->part)) size += all_lengths(placed->part).size;
    for (const placed_part *placed = first; placed < end && size <= ROUND_TRIP_BYTES; placed++)
        check_all_lengths(placed->part, &f->missing);
}

/* ---- Positions ---- */

static upw_status check_positions(const text_part *part, const posting_list *list,
                                  missing_ranges *missing, upw_error *err) {
    stored_block first;
    position_run last;
    posting_cursor c;
    posting_cursor_open(&c, part, 0, list);
    c.block = c.blocks - 1;
    if (!stored_block_open(list, 0, &first) || !posting_cursor_load(&c) ||
        !posting_cursor_block_positions(&c, &last) || first.positions_at > c.positions_at)
        return FAIL_DAMAGED(err, "a posting list");
    uint64_t size = c.positions_at - first.positions_at + packed_size(last.end, last.width);
    missing_check(missing, part->source,
                  slice_of(part->positions + first.positions_at, size + PACKED_PADDING));
    return UPW_OK;
}

/* A phrase reads no positions in a part that lacks one of its terms. */
static upw_status check_phrase(term_finder *f, const scorer *phrase, const placed_part *placed,
                               upw_error *err) {
    const scored_term *first = phrase->terms, *end = first + phrase->child_count;
    if (!placed->part->source || placed->column != first->clause->pattern.column) return UPW_OK;
    for (const scored_term *t = first; t < end; t++)
        if (placed->lists[t->slot].count == 0) return UPW_OK;
    for (const scored_term *t = first; t < end; t++)
        TRY(check_positions(placed->part, &placed->lists[t->slot], &f->missing, err));
    return UPW_OK;
}

static upw_status check_phrases(term_finder *f, upw_error *err) {
    const text_plan *plan = f->plan;
    for (const scorer *s = plan->scorers; s < plan->scorers + plan->scorer_count; s++)
        for (size_t i = 0; s->kind == CLAUSE_PHRASE && i < f->part_count; i++)
            TRY(check_phrase(f, s, &plan->placed_parts[i], err));
    return UPW_OK;
}

/* ---- Terms. The three steps of a lookup each start to load what the next one reads. ---- */

static upw_status find_pages(term_finder *f, const placed_part *placed, upw_error *err) {
    const text_plan *plan = f->plan;
    text_part *part = placed->part;
    const sought_term *term = plan->sought + first_term_of(plan, placed);
    term_page *page = pages_of(plan, placed), *end = page + term_count_of(plan, placed);
    for (; page < end; page++, term++) {
        TRY(dictionary_page_for(part, term, page, err));
        if (!page->slots) continue;
        if (missing_check(&f->missing, part->source, page_bytes(part, page))) {
            __builtin_prefetch(page->slots + page_home_slot(page->terms, term->hash) * 2);
            continue;
        }
        bool is_long_list = page->end - page->records >= PAGE_RECORD_BYTES;
        if (is_long_list) check_all_lengths(part, &f->missing);
        *page = (term_page){0};
    }
    return UPW_OK;
}

/* GCC drops calls to a function that only prefetches, so that is left to the caller. */
static const uint8_t *likely_record(const text_part *part, const term_page *page, uint64_t hash) {
    if (!page->slots) return part->pages;
    const uint8_t *home = page->slots + page_home_slot(page->terms, hash) * 2;
    uint16_t slot = slot_matches(load_u16(home), hash) ? load_u16(home) : load_u16(home + 2);
    return part->pages + MIN(page->records + (slot & PAGE_OFFSET_MASK), page->end);
}

static upw_status find_lists(term_finder *f, const placed_part *placed, upw_error *err) {
    text_plan *plan = f->plan;
    const term_page *pages = pages_of(plan, placed);
    uint32_t first = first_term_of(plan, placed);
    for (uint32_t i = 0; i < term_count_of(plan, placed); i++) {
        const term_pattern *pattern = &plan->by_column[first + i]->clause->pattern;
        posting_list *list = &placed->lists[i];
        TRY(page_find_term(placed->part, &pages[i], &plan->sought[first + i], list, err));
        if (!pattern_expands(pattern)) continue;
        check_all_lengths(placed->part, &f->missing);
        TRY(expander_find(&plan->expander, placed->part, plan->query, pattern, &f->missing, list,
                          err));
    }
    return check_lengths(f, placed, err);
}

/* Each step runs some parts behind the one before, so that the lookups' cache misses overlap. */
static upw_status find_all_lists(term_finder *f, upw_error *err) {
    enum { RECORDS_LAG = 3, LISTS_LAG = 6 };
    const text_plan *plan = f->plan;
    for (size_t i = 0; i < f->part_count + LISTS_LAG; i++) {
        if (i < f->part_count) TRY(find_pages(f, &plan->placed_parts[i], err));
        if (i >= RECORDS_LAG && i - RECORDS_LAG < f->part_count) {
            const placed_part *placed = &plan->placed_parts[i - RECORDS_LAG];
            const sought_term *terms = plan->sought + first_term_of(plan, placed);
            for (uint32_t t = 0; t < term_count_of(plan, placed); t++)
                __builtin_prefetch(
                    likely_record(placed->part, &pages_of(plan, placed)[t], terms[t].hash));
        }
        if (i >= LISTS_LAG) TRY(find_lists(f, &plan->placed_parts[i - LISTS_LAG], err));
    }
    return UPW_OK;
}

upw_status text_plan_look_up(text_plan *plan, size_t count, upw_error *err) {
    upw_status rc;
    term_finder f = {plan, count};
    for (;;) {
        CHECK(find_all_lists(&f, err));
        CHECK(check_phrases(&f, err));
        if (!missing_any(&f.missing)) break;
        ask_for_lengths_early(&f);
        CHECK(missing_fetch(&f.missing, err));
        expander_forget(&plan->expander);
    }
done:
    missing_free(&f.missing);
    return rc;
}
