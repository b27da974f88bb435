#include "index/parts.h"

enum { QUICK_MERGE_ROWS = 512 }; /* That takes a fraction of a millisecond. */

#define QUICK_GROWTH 0.5f
#define RESTING_GROWTH 0.1f

/* The first `kept` parts of `old`, and then `count` more. */
static upw_status list_of(const built_index *old, size_t kept, const built_index *const *more,
                          size_t count, built_index **out, upw_error *err) {
    if (kept + count == 1) {
        *out = built_index_ref(kept ? old->parts[0] : more[0]);
        return UPW_OK;
    }
    TRY(built_index_new_list(kept ? old->kind : more[0]->kind, kept + count, out, err));
    for (size_t i = 0; i < kept + count; i++) {
        (*out)->parts[i] = built_index_ref(i < kept ? old->parts[i] : more[i - kept]);
        (*out)->rows += (*out)->parts[i]->rows;
    }
    return UPW_OK;
}

upw_status parts_append(const built_index *old, const built_index *part, built_index **out,
                        upw_error *err) {
    return list_of(old, old ? old->part_count : 0, &part, 1, out, err);
}

static upw_status build_rows(const index_input *in, uint32_t first_row, uint32_t rows,
                             built_index **out, upw_error *err) {
    index_input some = *in;
    some.first_row = first_row;
    some.rows = rows;
    return index_kind_of(in->def->type)->build(&some, out, err);
}

/* ---- Merging ---- */

/* The first of the last parts that are due to become one of at most `max_rows` rows. */
static size_t first_due(const built_index *index, float growth, uint32_t fixed_rows,
                        uint32_t max_rows) {
    size_t first = index->part_count - 1;
    uint32_t later = index->parts[first]->rows;
    for (size_t at = first; at--;) {
        uint32_t rows = index->parts[at]->rows;
        if (later + rows > max_rows || index->rows - later - rows < fixed_rows) break;
        if ((float)later >= growth * (float)rows) first = at;
        later += rows;
    }
    return first;
}

static upw_status merge_from(const index_input *in, const built_index *index, size_t first,
                             built_index **out, upw_error *err) {
    size_t count = index->part_count - first;
    index_source *sources;
    TRY(ALLOC(sources, count, err));
    index_input run = *in;
    run.rows = 0;
    for (size_t i = 0; i < count; i++) {
        sources[i] = (index_source){index->parts[first + i], index->parts[first + i]->rows};
        run.rows += sources[i].rows;
    }
    run.first_row = index->rows - run.rows;
    built_index *merged = NULL;
    upw_status rc = parts_derive(&run, sources, count, &merged, err);
    if (rc == UPW_OK) rc = list_of(index, first, &(const built_index *){merged}, 1, out, err);
    built_index_unref(merged);
    mem_free(sources);
    return rc;
}

upw_status parts_extend(const index_input *in, const built_index *old, uint32_t fixed_rows,
                        size_t most_parts, built_index **out, upw_error *err) {
    upw_status rc = UPW_OK;
    built_index *part = NULL, *longer = NULL;
    uint32_t start = old ? old->rows : 0;
    if (old && start >= in->rows) {
        longer = built_index_ref(old);
    } else {
        CHECK(build_rows(in, start, in->rows - start, &part, err));
        CHECK(parts_append(old, part, &longer, err));
    }
    /* A part that was offered meanwhile may have rows that the column lacks. */
    bool is_crowded = longer->part_count > most_parts, may_merge = longer->rows <= in->rows;
    size_t first =
        first_due(longer, QUICK_GROWTH, fixed_rows, is_crowded ? UINT32_MAX : QUICK_MERGE_ROWS);
    index_input quiet = *in;
    quiet.control = &(build_control){.threads = 1};
    if (may_merge && first + 1 < longer->part_count)
        rc = merge_from(&quiet, longer, first, out, err);
    else
        *out = built_index_ref(longer);
done:
    built_index_unref(part);
    built_index_unref(longer);
    return rc;
}

static size_t first_to_merge(const built_index *index, parts_phase phase) {
    if (phase == PARTS_FINAL) return 0;
    return first_due(index, phase == PARTS_RESTING ? RESTING_GROWTH : index->kind->growth, 0,
                     UINT32_MAX);
}

bool parts_merge_is_due(const built_index *index, parts_phase phase) {
    return first_to_merge(index, phase) + 1 < index->part_count;
}

upw_status parts_merge(const index_input *in, const built_index *index, parts_phase phase,
                       built_index **out, upw_error *err) {
    return merge_from(in, index, first_to_merge(index, phase), out, err);
}

upw_status parts_rebase_merge(const built_index *merged, const built_index *before,
                              const built_index *now, built_index **out, upw_error *err) {
    size_t count = before->part_count;
    *out = NULL;
    if (now->part_count < count || now->parts[count - 1] != before->parts[count - 1]) return UPW_OK;
    return list_of(merged, merged->part_count, now->parts + count, now->part_count - count, out,
                   err);
}

upw_status parts_prefix(const built_index *index, uint32_t rows, built_index **out,
                        upw_error *err) {
    size_t count = 0;
    for (uint32_t end = 0; count < index->part_count && (end += index->parts[count]->rows) <= rows;)
        count++;
    *out = NULL;
    return count ? list_of(index, count, NULL, 0, out, err) : UPW_OK;
}

/* ---- Deriving ---- */

/* Each holds a reference to its part. */
typedef VEC(joined_part) joined_parts;

/* Adds the parts that a source has, and a new one for its other rows, which are read from the new
 * segment. `*row` is where its rows begin there, and is moved past them. */
static upw_status add_source(const index_input *in, const index_source *source, uint32_t *row,
                             joined_parts *parts, upw_error *err) {
    const uint64_t *drop = source->dropped;
    const built_index *index = source->index;
    uint32_t rows = source->rows, covered = 0;
    size_t reused = index && index->rows <= rows ? index->part_count : 0;
    if (reused) TRY(built_index_load(index, err));
    TRY(VEC_RESERVE(*parts, reused + 1, err));
    for (size_t i = 0; i < reused; i++) {
        parts->at[parts->count++] = (joined_part){built_index_ref(index->parts[i]), drop, covered};
        covered += index->parts[i]->rows;
    }
    uint32_t left =
        rows - covered - (uint32_t)(drop ? bits_count(drop, covered, rows - covered) : 0);
    *row += rows - (uint32_t)(drop ? bits_count(drop, 0, rows) : 0);
    ASSERT(*row <= in->first_row + in->rows);
    if (left == 0) return UPW_OK;
    built_index *rest;
    TRY(build_rows(in, *row - left, left, &rest, err));
    parts->at[parts->count++] = (joined_part){rest};
    return UPW_OK;
}

upw_status parts_derive(const index_input *in, const index_source *sources, size_t count,
                        built_index **out, upw_error *err) {
    const index_kind *kind = index_kind_of(in->def->type);
    if (!kind->join) return kind->build(in, out, err);
    upw_status rc;
    joined_parts parts = {0};
    uint32_t row = in->first_row;
    for (size_t i = 0; i < count; i++) CHECK(add_source(in, &sources[i], &row, &parts, err));
    ASSERT(row == in->first_row + in->rows);
    rc = kind->join(parts.at, parts.count, in->control, out, err);
done:
    for (size_t i = 0; i < parts.count; i++) built_index_unref(parts.at[i].index);
    mem_free(parts.at);
    return rc;
}
