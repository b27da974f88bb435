/* A part is merged with all that follow it once they have half its rows. Sizes therefore fall
 * geometrically, and each row is merged a logarithmic number of times. */
#include "lsm/text_parts.h"

#include "base/interrupt.h"

enum {
    QUICK_MERGE_ROWS = 512, /* What a query merges: a fraction of a millisecond. */
    /* Beyond this no background is keeping up, so queries do the large merges too. */
    MOST_PARTS = 12,
};

/* The parts [first, end) of an index, and the row that they start at. */
typedef struct part_run {
    size_t first, end;
    uint32_t start_row;
} part_run;

/* The last parts that are due to become one of at most `most_rows` rows. */
static part_run due_run(const built_index *index, uint32_t least_start, uint32_t most_rows) {
    part_run run = {index->part_count, index->part_count, index->rows};
    while (run.first > 0) {
        uint64_t rows = text_part_rows(index->parts[run.first - 1]);
        uint64_t later = index->rows - run.start_row;
        if (later && (rows > 2 * later || rows + later > most_rows)) break;
        if (run.start_row - rows < least_start) break;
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

/* Publishes `old`, which may be NULL, with `part` in the place of its parts [first, end). Takes
 * over the part. */
static upw_status publish_with(const index_site *site, const built_index *old, size_t first,
                               size_t end, text_part *part, upw_error *err) {
    size_t old_count = old ? old->part_count : 0;
    built_index *index;
    upw_status rc;
    CHECK(built_index_new(old_count - (end - first) + 1, &index, err));
    for (size_t i = 0; i < old_count; i++)
        if (i < first || i >= end)
            index->parts[i < first ? i : i - end + first + 1] = text_part_ref(old->parts[i]);
    index->parts[first] = text_part_ref(part);
    for (size_t i = 0; i < index->part_count; i++) index->rows += text_part_rows(index->parts[i]);
    site_publish(site, index);
done:
    text_part_unref(part);
    return rc;
}

static upw_status append_part(const index_site *site, const build_control *control,
                              upw_error *err) {
    upw_status rc;
    text_part *part;
    built_index *old = site_index(site);
    size_t start = old ? old->rows : 0, count = old ? old->part_count : 0;
    CHECK(text_part_build(&site->def->text, site->values, start, site->view->rows - start, control,
                          &part, err));
    rc = publish_with(site, old, count, count, part, err);
done:
    built_index_unref(old);
    return rc;
}

static upw_status merge_quickly(const index_site *site, upw_error *err) {
    upw_status rc = UPW_OK;
    text_part *part;
    built_index *old = site_index(site);
    part_run run = due_run(old, site->slot->merging_end,
                           old->part_count > MOST_PARTS ? UINT32_MAX : QUICK_MERGE_ROWS);
    if (run.end - run.first < 2) goto done;
    CHECK(merge_run(old, run, NULL, &part, err));
    rc = publish_with(site, old, run.first, run.end, part, err);
done:
    built_index_unref(old);
    return rc;
}

upw_status text_parts_extend(const index_site *site, const build_control *control, upw_error *err) {
    if (site_is_covered(site)) return UPW_OK;
    upw_status rc = UPW_OK;
    TRY(mutex_lock_interruptibly(&site->slot->extending, err));
    if (site_is_covered(site)) goto done;
    CHECK(append_part(site, control, err));
    rc = merge_quickly(site, err);
done:
    mutex_unlock(&site->slot->extending);
    return rc;
}

/* Queries add small parts at the end, so a merge that is due may lie before the last part. */
static part_run background_run(const index_site *site, const built_index *index) {
    if (!index) return (part_run){0};
    part_run run = {0, index->part_count, 0};
    if (!site_is_memtable(site)) return run;
    for (; run.first + 1 < run.end; run.first++) {
        uint64_t rows = text_part_rows(index->parts[run.first]);
        if (rows <= 2 * (index->rows - run.start_row - rows)) break;
        run.start_row += (uint32_t)rows;
    }
    return run;
}

bool text_parts_merge_is_due(const index_site *site) {
    built_index *index = site_index(site);
    part_run run = background_run(site, index);
    built_index_unref(index);
    return run.end - run.first > 1;
}

upw_status text_parts_merge(const index_site *site, const build_control *control, upw_error *err) {
    index_slot *slot = site->slot;
    mutex_lock(&slot->extending);
    built_index *before = site_index(site);
    part_run run = background_run(site, before);
    bool due = before && run.end - run.first > 1;
    if (due) slot->merging_end = before->rows;
    mutex_unlock(&slot->extending);

    text_part *part = NULL;
    upw_status rc = due ? merge_run(before, run, control, &part, err) : UPW_OK;

    mutex_lock(&slot->extending);
    slot->merging_end = 0;
    built_index *now = site_index(site);
    /* Meanwhile parts may have been added after the run, or a sidecar may have replaced them all.
     */
    if (part && now->part_count >= run.end && now->parts[0] == before->parts[0])
        rc = publish_with(site, now, run.first, run.end, part, err);
    else
        text_part_unref(part);
    mutex_unlock(&slot->extending);
    built_index_unref(now);
    built_index_unref(before);
    return rc;
}

/* Each holds a reference to its part. */
typedef VEC(text_merge_input) merge_inputs;

/* Adds the parts that an origin has, and a new one for its other rows, which are read from the new
 * segment. `*row` is where its rows begin there, and is moved past them. */
static upw_status add_origin(const index_site *site, const index_origin *origin, uint32_t *row,
                             const build_control *control, merge_inputs *inputs, upw_error *err) {
    const uint64_t *drop = origin->dropped ? origin->dropped->words : NULL;
    uint32_t rows = origin->from->rows, covered = 0;
    upw_status rc;
    built_index *index = NULL;
    text_part *rest;
    CHECK(indexes_find(origin->from, site->def, &index, err));
    size_t reused = index && index->rows <= rows ? index->part_count : 0;
    CHECK(VEC_RESERVE(*inputs, reused + 1, err));
    for (size_t i = 0; i < reused; i++) {
        inputs->at[inputs->count++] =
            (text_merge_input){text_part_ref(index->parts[i]), drop, covered};
        covered += text_part_rows(index->parts[i]);
    }
    size_t left = rows - covered - (drop ? bits_count(drop, covered, rows - covered) : 0);
    *row += rows - (uint32_t)(drop ? bits_count(drop, 0, rows) : 0);
    ASSERT(*row <= site->view->rows);
    if (left == 0) goto done;
    CHECK(text_part_build(&site->def->text, site->values, *row - left, left, control, &rest, err));
    inputs->at[inputs->count++] = (text_merge_input){.part = rest};
done:
    built_index_unref(index);
    return rc;
}

upw_status text_parts_derive(const index_site *site, const index_origin *origins, size_t count,
                             const build_control *control, upw_error *err) {
    upw_status rc;
    merge_inputs inputs = {0};
    text_part *part;
    uint32_t row = 0;
    for (size_t i = 0; i < count; i++)
        CHECK(add_origin(site, &origins[i], &row, control, &inputs, err));
    ASSERT(row == site->view->rows);
    if (inputs.count == 1 && !inputs.at[0].drop)
        CHECK(text_part_share(inputs.at[0].part, &part, err));
    else
        CHECK(text_part_merge(inputs.at, inputs.count, control, &part, err));
    rc = publish_with(site, NULL, 0, 0, part, err);
done:
    for (size_t i = 0; i < inputs.count; i++) text_part_unref(inputs.at[i].part);
    mem_free(inputs.at);
    return rc;
}
