/* Merges parts by walking their terms in step. The result has the same bytes as a part built from
 * the kept rows.
 *
 * With several threads, the terms are cut into ranges. In each round the threads merge a few ranges
 * into pieces, which are then appended to the result in order. */
#include "base/interrupt.h"
#include "base/parallel.h"
#include "index/text/merge_postings.h"
#include "index/text/term_walk.h"
#include "index/text/writer.h"

enum {
    TERMS_PER_REPORT = 4096,
    ROW_COST = 32,           /* For interrupt_pace. */
    RANGE_BYTES = 512 << 10, /* Of the inputs, on average. */
    RANGES_PER_THREAD = 8    /* In a round. They differ in size, and a round awaits its last. */
};

typedef struct merge_worker {
    term_walk walk;
    merged_postings merged;
} merge_worker;

typedef struct text_part_merger {
    const build_control *control;
    merge_source *sources;
    size_t source_count;
    uint64_t input_bytes;
    uint64_t positions_left; /* See merged_postings. */
    text_part_writer writer;

    const text_part *sample; /* Its terms, at equal steps, are where the ranges start. */
    uint32_t range_count, round_start;
    merge_worker *workers;
    unsigned worker_count;
    term_records *pieces;
    size_t piece_count;
} text_part_merger;

static bool drops_rows(const text_merge_input *input) {
    return input->drop && bits_count(input->drop, input->drop_start, input->part->header.rows);
}

/* Puts the lengths of the kept rows at `*rows`, and moves that past them. */
static upw_status add_rows(const text_merge_input *input, merge_source *s, uint32_t *lengths,
                           uint32_t *rows, upw_error *err) {
    const text_part *part = input->part;
    *s = (merge_source){part, *rows};
    const bool drops = drops_rows(input);
    if (drops) TRY(ALLOC(s->new_rows, part->header.rows, err));
    uint32_t next = *rows;
    for (uint32_t row = 0; row < part->header.rows; row++) {
        bool dropped = drops && bit_get(input->drop, input->drop_start + row);
        if (drops) s->new_rows[row] = dropped ? NO_ROW : next;
        if (dropped) continue;
        lengths[next++] =
            text_part_has_document(part, row) ? row_length(&part->lengths, row) : NO_DOCUMENT;
    }
    *rows = next;
    return UPW_OK;
}

static upw_status survey_inputs(text_part_merger *m, const text_merge_input *inputs,
                                uint64_t *kept_rows, upw_error *err) {
    m->sample = inputs->part;
    for (const text_merge_input *in = inputs; in < inputs + m->source_count; in++) {
        const text_part_header *h = &in->part->header;
        if (h->fingerprint != inputs->part->header.fingerprint)
            return FAIL(err, UPW_INVALID, "text index: parts with different options cannot merge");
        TRY(text_part_load(in->part, err));
        *kept_rows += h->rows - (in->drop ? bits_count(in->drop, in->drop_start, h->rows) : 0);
        m->input_bytes += in->part->stored.size;
        m->positions_left += h->position_bytes * 8;
        if (h->terms > m->sample->header.terms) m->sample = in->part;
    }
    return text_part_check_rows(*kept_rows, err);
}

static upw_status merge_rows(text_part_merger *m, const text_merge_input *inputs, upw_error *err) {
    uint64_t kept_rows = 0;
    uint32_t *lengths, rows = 0;
    size_t work = 0;
    upw_status rc;
    TRY(survey_inputs(m, inputs, &kept_rows, err));
    TRY(ALLOC(lengths, kept_rows, err));
    for (size_t i = 0; i < m->source_count; i++) {
        CHECK(interrupt_pace(&work, (size_t)inputs[i].part->header.rows * ROW_COST, err));
        CHECK(add_rows(&inputs[i], &m->sources[i], lengths, &rows, err));
    }
    rc = text_part_writer_start(&m->writer, m->sample->header.fingerprint, lengths, rows, err);
done:
    mem_free(lengths);
    return rc;
}

/* The least term that a range may have. */
static slice range_start(const text_part_merger *m, uint32_t range) {
    uint64_t place = (uint64_t)m->sample->header.terms * range / m->range_count;
    return text_part_term_at(m->sample, (uint32_t)place);
}

/* How many of the part's terms lie before the range. */
static uint32_t terms_before(const text_part_merger *m, const text_part *part, uint32_t range) {
    if (range == 0 || range == m->range_count) return range ? part->header.terms : 0;
    return text_part_terms_before(part, range_start(m, range));
}

static upw_status merge_range(const text_part_merger *m, merge_worker *w, uint32_t range,
                              term_records *out, upw_error *err) {
    if (range && range + 1 < m->range_count &&
        slice_compare(range_start(m, range), range_start(m, range + 1)) >= 0)
        return FAIL_DAMAGED(err, "the order of terms");
    for (size_t i = 0; i < m->source_count; i++) {
        const text_part *part = m->sources[i].part;
        w->walk.sources[i] =
            (term_source){part, terms_before(m, part, range), terms_before(m, part, range + 1)};
    }
    TRY(term_walk_start(&w->walk, err));
    for (size_t terms = 0; !term_walk_is_done(&w->walk); terms++) {
        if (terms % TERMS_PER_REPORT == 0) TRY(text_part_report_progress(m->control, 0, err));
        postings_clear(&w->merged.postings);
        slice term;
        bool same;
        do {
            size_t source = term_walk_least(&w->walk);
            term = w->walk.sources[source].term;
            TRY(merged_postings_append(&w->merged, &m->sources[source], term, err));
            TRY(term_walk_step(&w->walk, &same, err));
        } while (same);
        TRY(term_records_add(out, &m->writer, term, &w->merged.postings, err));
    }
    return UPW_OK;
}

static upw_status merge_piece(void *context, size_t index, unsigned worker, upw_error *err) {
    text_part_merger *m = context;
    /* Working on copies keeps the threads out of each other's cache lines. */
    merge_worker w = m->workers[worker];
    term_records piece = m->pieces[index];
    upw_status rc = merge_range(m, &w, m->round_start + (uint32_t)index, &piece, err);
    m->workers[worker] = w;
    m->pieces[index] = piece;
    return rc;
}

static upw_status run_round(text_part_merger *m, size_t ranges, upw_error *err) {
    uint64_t allowed = m->positions_left, used = 0;
    for (unsigned i = 0; i < m->worker_count; i++) m->workers[i].merged.positions_left = allowed;
    TRY(parallel_for(m->worker_count, ranges, merge_piece, m, err));
    for (unsigned i = 0; i < m->worker_count; i++)
        used += allowed - m->workers[i].merged.positions_left;
    m->positions_left -= MIN(used, allowed);
    for (size_t i = 0; i < ranges; i++)
        TRY(term_records_move(&m->writer.terms, &m->pieces[i], err));
    return UPW_OK;
}

static upw_status merge_terms(text_part_merger *m, upw_error *err) {
    uint64_t ranges = MIN(m->input_bytes / RANGE_BYTES, m->sample->header.terms);
    unsigned threads = (unsigned)MAX(MIN(m->control ? m->control->threads : 1, ranges / 2), 1);
    m->range_count = threads > 1 ? (uint32_t)ranges : 1;
    TRY(NEW(m->workers, threads, err));
    m->worker_count = threads;
    for (unsigned i = 0; i < threads; i++)
        TRY(term_walk_init(&m->workers[i].walk, m->source_count, err));
    if (threads == 1) {
        m->workers->merged.positions_left = m->positions_left;
        return merge_range(m, m->workers, 0, &m->writer.terms, err);
    }
    TRY(NEW(m->pieces, (size_t)threads * RANGES_PER_THREAD, err));
    m->piece_count = (size_t)threads * RANGES_PER_THREAD;
    for (size_t count; m->round_start < m->range_count; m->round_start += (uint32_t)count) {
        count = MIN(m->piece_count, m->range_count - m->round_start);
        TRY(run_round(m, count, err));
    }
    return UPW_OK;
}

/* Frees all but the writer. */
static void free_working_memory(text_part_merger *m) {
    for (size_t i = 0; i < m->source_count; i++) mem_free(m->sources[i].new_rows);
    for (unsigned i = 0; i < m->worker_count; i++) {
        term_walk_free(&m->workers[i].walk);
        postings_free(&m->workers[i].merged.postings);
    }
    for (size_t i = 0; i < m->piece_count; i++) term_records_free(&m->pieces[i]);
    mem_free(m->sources);
    mem_free(m->workers);
    mem_free(m->pieces);
}

static upw_status merge_parts(const text_merge_input *inputs, size_t count,
                              const build_control *control, text_part **out, upw_error *err) {
    text_part_merger m = {control, .source_count = count};
    TRY(NEW(m.sources, count, err));
    upw_status rc = merge_rows(&m, inputs, err);
    if (rc == UPW_OK) rc = merge_terms(&m, err);
    free_working_memory(&m);
    if (rc == UPW_OK) rc = text_part_writer_finish(&m.writer, out, err);
    text_part_writer_free(&m.writer);
    return rc;
}

upw_status text_part_merge(const text_merge_input *inputs, size_t count,
                           const build_control *control, text_part **out, upw_error *err) {
    ASSERT(count > 0);
    if (count == 1 && !drops_rows(inputs) && !text_part_is_outdated(inputs->part))
        return text_part_share(inputs->part, out, err);
    return merge_parts(inputs, count, control, out, err);
}

upw_status part_rewrite(const text_part *part, text_part **out, upw_error *err) {
    return merge_parts(&(text_merge_input){part}, 1, NULL, out, err);
}
