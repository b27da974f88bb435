#include "indexing/extend.h"

#include "base/interrupt.h"
#include "index/parts.h"

upw_status indexed_extend(const indexed_column *x, size_t most_parts, const build_control *control,
                          upw_error *err) {
    index_slot *slot = x->slot;
    if (indexed_is_covered(x) && slot->part_count <= most_parts) return UPW_OK;
    TRY(checked_lock_interruptibly(&slot->extending, err));
    index_input in = indexed_input(x, control);
    built_index *old = index_slot_get(slot), *longer = NULL;
    /* Another thread may have seen to it by now. */
    bool is_done = old && old->rows >= in.rows && old->part_count <= most_parts;
    upw_status rc =
        is_done ? UPW_OK : parts_extend(&in, old, slot->merging_end, most_parts, &longer, err);
    if (longer) index_slot_publish(slot, longer);
    checked_unlock(&slot->extending);
    built_index_unref(old);
    return rc;
}

void indexed_offer(const indexed_column *x, const built_index *part) {
    built_index *old = index_slot_get(x->slot), *longer;
    if ((old ? old->rows : 0) + part->rows == x->view->rows &&
        parts_append(old, part, &longer, NULL) == UPW_OK)
        index_slot_publish(x->slot, longer);
    built_index_unref(old);
}

/* A file never grows, so its index is merged into one part, which can be stored. */
static parts_phase phase_of(const indexed_column *x) {
    if (!indexed_is_memtable(x)) return PARTS_FINAL;
    return x->slot->rested_rows == x->view->rows ? PARTS_RESTING : PARTS_GROWING;
}

bool indexed_merge_is_due(const indexed_column *x) {
    built_index *index = index_slot_get(x->slot);
    /* Parts that are newer than the view are left to a later one. */
    bool is_due = index && index->rows <= x->view->rows && parts_merge_is_due(index, phase_of(x));
    built_index_unref(index);
    return is_due;
}

/* The merge itself runs without `extending`, so parts can be added meanwhile. */
upw_status indexed_merge(const indexed_column *x, const build_control *control, upw_error *err) {
    index_slot *slot = x->slot;
    ASSERT(holds(&slot->building));
    checked_lock(&slot->extending);
    built_index *all = index_slot_get(slot), *before = NULL, *merged = NULL, *rebased = NULL;
    upw_status rc = all ? parts_prefix(all, x->view->rows, &before, err) : UPW_OK;
    parts_phase phase = phase_of(x);
    bool is_due = before && parts_merge_is_due(before, phase);
    if (is_due) slot->merging_end = before->rows;
    checked_unlock(&slot->extending);

    index_input in = indexed_input(x, control);
    if (is_due) rc = parts_merge(&in, before, phase, &merged, err);

    checked_lock(&slot->extending);
    slot->merging_end = 0;
    built_index *now = index_slot_get(slot);
    if (merged && now) rc = parts_rebase_merge(merged, before, now, &rebased, err);
    if (rebased) index_slot_publish(slot, rebased);
    checked_unlock(&slot->extending);
    built_index_unref(now);
    built_index_unref(merged);
    built_index_unref(before);
    built_index_unref(all);
    return rc;
}
