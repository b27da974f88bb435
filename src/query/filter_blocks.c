#include "query/filter_blocks.h"

#include "base/parallel.h"

/* Some words of a selection. The first and the last have a candidate. */
struct filter_block {
    const view *view;
    selection *sel;
    uint32_t first, end;
    uint32_t passing;
    bool is_sparse, is_done;
};

bool selection_is_sparse(const selection *sel, const view *v) {
    return sel->method != SCAN_ZONE_MAP && sel->count < v->rows / SPARSE_RATIO;
}

/* Where the words from `first` end that have as many candidates as can be listed at once. */
static size_t end_of_list(const uint64_t *words, size_t first, size_t end) {
    for (size_t count = 0; first < end && count <= MAX_LISTED_ROWS - 64; first++)
        if (words[first]) count += (size_t)__builtin_popcountll(words[first]);
    return first;
}

upw_status filter_blocks_add(filter_blocks *fb, const view *v, selection *sel, upw_error *err) {
    size_t run_words = MIN(MAX_RUN_ROWS, row_filter_batch_rows(fb->filter, v)) / 64;
    bool sparse = run_words == 0 || selection_is_sparse(sel, v);
    for (size_t first = 0, next, words = bit_words(v->rows); first < words; first = next) {
        next = sparse ? end_of_list(sel->words, first, words) : MIN(first + run_words, words);
        size_t end = next;
        while (first < end && !sel->words[first]) first++;
        while (first < end && !sel->words[end - 1]) end--;
        filter_block block = {v, sel, (uint32_t)first, (uint32_t)end, .is_sparse = sparse};
        if (first < end) TRY(VEC_PUSH(fb->blocks, block, err));
    }
    sel->count = 0;
    return UPW_OK;
}

static upw_status filter_sparse(const row_filter *f, filter_block *b, upw_error *err) {
    uint64_t *words = b->sel->words, passing[MAX_LISTED_ROWS / 64];
    uint32_t rows[MAX_LISTED_ROWS];
    for (size_t first = b->first, end; first < b->end; first = end) {
        end = b->is_sparse ? b->end : end_of_list(words, first, b->end);
        size_t count =
            bits_to_rows(words + first, (end - first) * 64, (uint32_t)(first * 64), rows);
        if (count) TRY(row_filter_listed(f, b->view, rows, count, passing, err));
        for (size_t i = 0; i < count; i++) {
            b->passing += bit_get(passing, i);
            words[rows[i] / 64] ^= (uint64_t)!bit_get(passing, i) << rows[i] % 64;
        }
    }
    return UPW_OK;
}

static upw_status filter_dense(const row_filter *f, filter_block *b, upw_error *err) {
    size_t start = (size_t)b->first * 64, count = MIN((size_t)b->end * 64, b->view->rows) - start;
    upw_status rc = row_filter_run(f, b->view, start, count, b->sel->words + b->first, err);
    if (rc == UPW_LIMIT) return filter_sparse(f, b, err);
    b->passing = (uint32_t)bits_count(b->sel->words, start, count);
    return rc;
}

static upw_status filter_one(void *context, size_t index, unsigned worker, upw_error *err) {
    (void)worker;
    filter_blocks *fb = context;
    filter_block *b = &fb->blocks.at[index];
    TRY((b->is_sparse ? filter_sparse : filter_dense)(fb->filter, b, err));
    b->is_done = true;
    if (fb->enough != UINT64_MAX &&
        atomic_fetch_add(&fb->found, b->passing) + b->passing >= fb->enough)
        fb->has_enough = true;
    return UPW_OK;
}

upw_status filter_blocks_run(filter_blocks *fb, selection **unfinished, upw_error *err) {
    upw_error failure;
    const atomic_bool *enough = fb->enough == UINT64_MAX ? NULL : &fb->has_enough;
    upw_status rc =
        parallel_if_worthwhile(fb->threads, fb->blocks.count, filter_one, fb, enough, &failure);
    size_t at = 0;
    uint64_t found = 0;
    for (; at < fb->blocks.count && found < fb->enough && fb->blocks.at[at].is_done; at++) {
        found += fb->blocks.at[at].passing;
        fb->blocks.at[at].sel->count += fb->blocks.at[at].passing;
    }
    *unfinished = at < fb->blocks.count ? fb->blocks.at[at].sel : NULL;
    /* One thread would never have met an error that lies beyond enough rows. */
    if (rc != UPW_OK && (found < fb->enough || !error_can_wait(rc)))
        return error_copy(err, &failure);
    for (; at < fb->blocks.count; at++) {
        const filter_block *b = &fb->blocks.at[at];
        memset(b->sel->words + b->first, 0, (b->end - b->first) * sizeof(uint64_t));
    }
    return UPW_OK;
}

void filter_blocks_free(filter_blocks *fb) {
    mem_free(fb->blocks.at);
}
