/* Merges parts by walking their terms in step. The result has the same bytes as a part built from
 * the kept rows. */
#include "base/interrupt.h"
#include "index/text/cursor.h"
#include "index/text/writer.h"

enum { TERMS_PER_REPORT = 4096, POSTING_COST = 32 /* For interrupt_pace. */ };

typedef struct merge_source {
    const text_part *part;
    uint32_t first;     /* The new number of its first kept row. */
    uint32_t *new_rows; /* NO_ROW for a dropped row. NULL if none is. */
    uint32_t next_term;
    slice term;
    uint64_t key;            /* The term's first 8 bytes, highest first. */
    uint64_t positions_left; /* Damaged lists may overlap; this bounds what they can yield. */
} merge_source;

typedef struct text_part_merger {
    merge_source *sources;
    merge_source **heap; /* Those with terms left: the least term first, and then the earliest. */
    size_t heap_count;
    VEC(uint32_t) lengths;
    postings merged;
    text_part_writer writer;
    size_t work; /* For interrupt_pace. */
} text_part_merger;

static bool drops_rows(const text_merge_input *input) {
    return input->drop && bits_count(input->drop, input->drop_start, input->part->header.rows);
}

static upw_status add_rows(text_part_merger *m, const text_merge_input *input, merge_source *s,
                           upw_error *err) {
    const text_part *part = input->part;
    *s = (merge_source){part, (uint32_t)m->lengths.count,
                        .positions_left = part->header.position_bytes * 8};
    const bool drops = drops_rows(input);
    if (drops) TRY(ALLOC(s->new_rows, part->header.rows, err));
    TRY(VEC_RESERVE(m->lengths, part->header.rows, err));
    for (uint32_t row = 0; row < part->header.rows; row++) {
        bool dropped = drops && bit_get(input->drop, input->drop_start + row);
        if (drops) s->new_rows[row] = dropped ? NO_ROW : (uint32_t)m->lengths.count;
        if (dropped) continue;
        m->lengths.at[m->lengths.count++] =
            bit_get(part->present, row) ? row_length(&part->lengths, row) : NO_DOCUMENT;
    }
    return text_part_check_rows(m->lengths.count, err);
}

static int compare_terms(const merge_source *a, const merge_source *b) {
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return slice_compare(a->term, b->term);
}

static bool comes_before(const merge_source *a, const merge_source *b) {
    int order = compare_terms(a, b);
    return order ? order < 0 : a < b;
}

static void sift_down(text_part_merger *m, size_t at) {
    merge_source *s = m->heap[at];
    for (size_t child; (child = 2 * at + 1) < m->heap_count; at = child) {
        if (child + 1 < m->heap_count && comes_before(m->heap[child + 1], m->heap[child])) child++;
        if (!comes_before(m->heap[child], s)) break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = s;
}

static upw_status next_term(merge_source *s, upw_error *err) {
    merge_source before = *s;
    s->term = text_part_term_at(s->part, s->next_term++);
    s->key = __builtin_bswap64(load_u64(s->term.data));
    if (s->term.size < 8) s->key &= ~(UINT64_MAX >> s->term.size * 8);
    return compare_terms(&before, s) < 0 ? UPW_OK : FAIL_DAMAGED(err, "the order of terms");
}

/* Appends the cursor's block, whose positions have been unpacked after those in `p`. */
static void append_block(const merge_source *s, posting_cursor *c, postings *p) {
    const uint32_t *frequencies = posting_cursor_frequencies(c);
    const uint32_t *from = p->positions.at + p->positions.count;
    for (uint32_t i = 0; i < c->count; from += frequencies[i++]) {
        uint32_t row = s->new_rows ? s->new_rows[c->rows[i]] : s->first + c->rows[i];
        if (row == NO_ROW) continue;
        postings_add(p, row, frequencies[i]);
        uint32_t *to = p->positions.at + p->positions.count;
        if (to != from)
            for (uint32_t j = 0; j < frequencies[i]; j++) to[j] = from[j];
        p->positions.count += frequencies[i];
    }
}

static upw_status append_term(merge_source *s, postings *p, size_t *work, upw_error *err) {
    posting_list list;
    TRY(part_list_of(s->part, s->term, &list, err));
    posting_cursor c;
    c.damaged = false;
    posting_cursor_open(&c, s->part, 0, &list);
    for (position_run run; posting_cursor_load(&c) && posting_cursor_block_positions(&c, &run);
         c.block++) {
        if (run.end > MIN(s->positions_left, PART_MAX_COUNT))
            return FAIL_DAMAGED(err, "a count of positions");
        s->positions_left -= run.end;
        TRY(interrupt_pace(work, (size_t)run.end * POSTING_COST, err));
        TRY(postings_reserve(p, c.count, run.end, err));
        packed_read(run.packed, run.width, run.end, 0, p->positions.at + p->positions.count);
        append_block(s, &c, p);
    }
    return c.damaged ? FAIL_DAMAGED(err, "a posting list") : UPW_OK;
}

static upw_status merge_least_term(text_part_merger *m, upw_error *err) {
    merge_source least = *m->heap[0];
    postings_clear(&m->merged);
    do {
        merge_source *s = m->heap[0];
        TRY(append_term(s, &m->merged, &m->work, err));
        if (s->next_term < s->part->header.terms)
            TRY(next_term(s, err));
        else
            m->heap[0] = m->heap[--m->heap_count];
        sift_down(m, 0);
    } while (m->heap_count && compare_terms(m->heap[0], &least) == 0);
    return text_part_writer_add(&m->writer, least.term, &m->merged, err);
}

static upw_status run_merge_insert(text_part_merger *m, const text_merge_input *inputs,
                                   size_t count, const build_control *control, text_part **out,
                                   upw_error *err) {
    uint64_t fingerprint = inputs[0].part->header.fingerprint;
    TRY(ALLOC(m->heap, count, err));
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].part->header.fingerprint != fingerprint)
            return FAIL(err, UPW_INVALID, "text index: parts with different options cannot merge");
        TRY(interrupt_pace(&m->work, (size_t)inputs[i].part->header.rows * POSTING_COST, err));
        TRY(add_rows(m, &inputs[i], &m->sources[i], err));
        if (inputs[i].part->header.terms == 0) continue;
        TRY(next_term(&m->sources[i], err));
        m->heap[m->heap_count++] = &m->sources[i];
    }
    for (size_t at = m->heap_count / 2; at > 0; at--) sift_down(m, at - 1);
    TRY(text_part_writer_start(&m->writer, fingerprint, m->lengths.at, (uint32_t)m->lengths.count,
                               err));
    for (size_t terms = 0; m->heap_count; terms++) {
        if (terms % TERMS_PER_REPORT == 0) TRY(text_part_report_progress(control, 0, err));
        TRY(merge_least_term(m, err));
    }
    return text_part_writer_finish(&m->writer, out, err);
}

static upw_status merge_parts(const text_merge_input *inputs, size_t count,
                              const build_control *control, text_part **out, upw_error *err) {

    text_part_merger m = {0};
    TRY(NEW(m.sources, count, err));
    upw_status rc = run_merge_insert(&m, inputs, count, control, out, err);
    for (size_t i = 0; i < count; i++) mem_free(m.sources[i].new_rows);
    mem_free(m.sources);
    mem_free(m.heap);
    mem_free(m.lengths.at);
    postings_free(&m.merged);
    text_part_writer_free(&m.writer);
    return rc;
}

upw_status text_part_merge(const text_merge_input *inputs, size_t count,
                           const build_control *control, text_part **out, upw_error *err) {
    ASSERT(count > 0);
    if (count == 1 && !drops_rows(inputs)) return text_part_share(inputs->part, out, err);
    return merge_parts(inputs, count, control, out, err);
}

upw_status part_rewrite(const text_part *part, text_part **out, upw_error *err) {
    return merge_parts(&(text_merge_input){part}, 1, NULL, out, err);
}
