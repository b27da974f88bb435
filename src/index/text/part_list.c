/* A part is merged with all that follow it once they have half its rows. Sizes therefore fall
 * geometrically, and each row is merged a logarithmic number of times. */
#include "index/text/part_list.h"

enum {
    QUICK_MERGE_ROWS = 512, /* What a query merges: a fraction of a millisecond. */
    /* Beyond this no background is keeping up, so queries do the large merges too. */
    MAX_PARTS = 12,
};

/* The parts [first, end) of an index, and the row that they start at. */
typedef struct part_run {
    size_t first, end;
    uint32_t start_row;
} part_run;

/* The last parts that are due to become one of at most `max_rows` rows. */
static part_run due_run(const built_index *index, uint32_t min_start, uint32_t max_rows) {
    part_run run = {index->part_count, index->part_count, index->rows};
    while (run.first > 0) {
        uint64_t rows = text_part_rows(index->parts[run.first - 1]);
        uint64_t later = index->rows - run.start_row;
        if (later && (rows > 2 * later || rows + later > max_rows)) break;
        if (run.start_row - rows < min_start) break;
        run.first--;
        run.start_row -= (uint32_t)rows;
    }
    return run;
}

static upw_status merge_run(const built_index *index, part_run run, const build_control *control,
                            text_part **out, upw_error *err) {
    text_merge_input *inputs;
    TRY(NEW(inputs, run.end - run.first, err));
    for (size_t i = run.first; i < run.end; i++) inputs[i - run.first].part = index->parts[i];
    upw_status rc = text_part_merge(inputs, run.end - run.first, control, out, err);
    mem_free(inputs);
    return rc;
}

/* An index with the first `kept` parts of `old`, which may be NULL, and then `count` more. */
static upw_status join_parts(const built_index *old, size_t kept, text_part *const *more,
                             size_t count, built_index **out, upw_error *err) {
    TRY(built_index_new(&text_index_kind, kept + count, out, err));
    for (size_t i = 0; i < kept + count; i++) {
        (*out)->parts[i] = text_part_ref(i < kept ? old->parts[i] : more[i - kept]);
        (*out)->rows += text_part_rows((*out)->parts[i]);
    }
    return UPW_OK;
}

/* The same with one more part, which it consumes. */
static upw_status end_with(const built_index *old, size_t kept, text_part *last, built_index **out,
                           upw_error *err) {
    upw_status rc = join_parts(old, kept, &last, 1, out, err);
    text_part_unref(last);
    return rc;
}

upw_status text_parts_of_one(text_part *part, built_index **out, upw_error *err) {
    return end_with(NULL, 0, part, out, err);
}

upw_status text_parts_extend(const index_input *in, const built_index *old, uint32_t fixed_rows,
                             built_index **out, upw_error *err) {
    text_part *part;
    built_index *longer;
    size_t start = old ? old->rows : 0;
    TRY(text_part_build(&in->def->text, in->values, start, in->rows - start, in->control, &part,
                        err));
    TRY(end_with(old, old ? old->part_count : 0, part, &longer, err));
    part_run run =
        due_run(longer, fixed_rows, longer->part_count > MAX_PARTS ? UINT32_MAX : QUICK_MERGE_ROWS);
    if (run.end - run.first < 2) return built_index_conclude(longer, UPW_OK, out);
    upw_status rc = merge_run(longer, run, NULL, &part, err);
    if (rc == UPW_OK) rc = end_with(longer, run.first, part, out, err);
    built_index_unref(longer);
    return rc;
}

/* Queries add small parts at the end, so a merge that is due may begin well before the last part.
 */
static part_run background_run(const built_index *index, bool wholly) {
    part_run run = {0, index->part_count, 0};
    for (; !wholly && run.first + 1 < run.end; run.first++) {
        uint64_t rows = text_part_rows(index->parts[run.first]);
        if (rows <= 2 * (index->rows - run.start_row - rows)) break;
        run.start_row += (uint32_t)rows;
    }
    return run;
}

bool text_parts_merge_is_due(const built_index *index, bool wholly) {
    part_run run = background_run(index, wholly);
    return run.end - run.first > 1;
}

upw_status text_parts_merge(const built_index *index, bool wholly, const build_control *control,
                            built_index **out, upw_error *err) {
    part_run run = background_run(index, wholly);
    text_part *part;
    TRY(merge_run(index, run, control, &part, err));
    return end_with(index, run.first, part, out, err);
}

upw_status text_parts_rebase_merge(const built_index *merged, const built_index *before,
                                   const built_index *now, built_index **out, upw_error *err) {
    *out = NULL;
    if (now->part_count < before->part_count || now->parts[0] != before->parts[0]) return UPW_OK;
    return join_parts(merged, merged->part_count, now->parts + before->part_count,
                      now->part_count - before->part_count, out, err);
}

/* Each holds a reference to its part. */
typedef VEC(text_merge_input) merge_inputs;

/* Adds the parts that a source has, and a new one for its other rows, which are read from the new
 * segment. `*row` is where its rows begin there, and is moved past them. */
static upw_status add_source(const index_input *in, const index_source *source, uint32_t *row,
                             merge_inputs *inputs, upw_error *err) {
    const uint64_t *drop = source->dropped;
    const built_index *index = source->index;
    uint32_t rows = source->rows, covered = 0;
    size_t reused = index && index->rows <= rows ? index->part_count : 0;
    TRY(VEC_RESERVE(*inputs, reused + 1, err));
    for (size_t i = 0; i < reused; i++) {
        inputs->at[inputs->count++] =
            (text_merge_input){text_part_ref(index->parts[i]), drop, covered};
        covered += text_part_rows(index->parts[i]);
    }
    size_t left = rows - covered - (drop ? bits_count(drop, covered, rows - covered) : 0);
    *row += rows - (uint32_t)(drop ? bits_count(drop, 0, rows) : 0);
    ASSERT(*row <= in->rows);
    if (left == 0) return UPW_OK;
    text_part *rest;
    TRY(text_part_build(&in->def->text, in->values, *row - left, left, in->control, &rest, err));
    inputs->at[inputs->count++] = (text_merge_input){.part = rest};
    return UPW_OK;
}

upw_status text_parts_derive(const index_input *in, const index_source *sources, size_t count,
                             built_index **out, upw_error *err) {
    upw_status rc;
    merge_inputs inputs = {0};
    text_part *part;
    uint32_t row = 0;
    for (size_t i = 0; i < count; i++) CHECK(add_source(in, &sources[i], &row, &inputs, err));
    ASSERT(row == in->rows);
    if (inputs.count == 1 && !inputs.at[0].drop)
        CHECK(text_part_share(inputs.at[0].part, &part, err));
    else
        CHECK(text_part_merge(inputs.at, inputs.count, in->control, &part, err));
    rc = text_parts_of_one(part, out, err);
done:
    for (size_t i = 0; i < inputs.count; i++) text_part_unref(inputs.at[i].part);
    mem_free(inputs.at);
    return rc;
}
