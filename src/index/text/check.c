/* The slow check of a part, for tests.
 *
 * Merging already decodes every term and list, and refuses those that are out of order or out of
 * range. It also works out afresh all that is derived from them: the totals, each block's bound,
 * the pages' tables and the directory. So an intact part is one that merges into its own bytes, and
 * whose postings agree with its row lengths. One of release 0.1.0 has other bytes, and need only
 * merge. */
#include "index/text/cursor.h"

/* Adds each posting's frequency to its row's entry in `occurrences`. */
static upw_status check_list(const text_part *part, const posting_list *list, uint64_t *occurrences,
                             upw_error *err) {
    posting_cursor c;
    c.damaged = false;
    posting_cursor_open(&c, part, 0, list);
    for (position_run run; posting_cursor_load(&c) && posting_cursor_block_positions(&c, &run);
         c.block++) {
        for (uint32_t i = 0, start = 0; i < c.count; start = c.ends[i++]) {
            occurrences[c.rows[i]] += c.ends[i] - start;
            for (uint32_t at = start + 1; at < c.ends[i]; at++)
                if (packed_get(run.packed, run.width, at) <
                    packed_get(run.packed, run.width, at - 1))
                    return FAIL_DAMAGED(err, "the order of positions");
        }
    }
    return c.damaged ? FAIL_DAMAGED(err, "a posting list") : UPW_OK;
}

static upw_status check_postings(const text_part *part, upw_error *err) {
    upw_status rc = UPW_OK;
    uint64_t *occurrences;
    TRY(NEW(occurrences, part->header.rows, err));
    for (uint32_t i = 0; i < part->header.terms; i++) {
        posting_list list;
        CHECK(part_list_of(part, text_part_term_at(part, i), &list, err));
        CHECK(check_list(part, &list, occurrences, err));
    }
    /* A word may give several terms, such as its respellings, and still adds 1 to the length. */
    for (uint32_t row = 0; row < part->header.rows; row++) {
        uint32_t length = row_length(&part->lengths, row);
        if (length ? occurrences[row] < length : occurrences[row] > 0)
            CHECK(FAIL_DAMAGED(err, "the length of a row"));
    }
done:
    mem_free(occurrences);
    return rc;
}

static upw_status compare_bytes(slice stored, slice rewritten, upw_error *err) {
    size_t at = 0, size = MIN(stored.size, rewritten.size);
    while (at < size && stored.data[at] == rewritten.data[at]) at++;
    if (at == MAX(stored.size, rewritten.size)) return UPW_OK;
    return FAIL(err, UPW_CORRUPT, "text index: byte %zu does not follow from the postings", at);
}

upw_status text_part_check(const text_part *part, upw_error *err) {
    text_part *again;
    TRY(part_rewrite(part, &again, err));
    upw_status rc =
        text_part_is_outdated(part) ? UPW_OK : compare_bytes(part->stored, again->stored, err);
    text_part_unref(again);
    return rc == UPW_OK ? check_postings(part, err) : rc;
}
