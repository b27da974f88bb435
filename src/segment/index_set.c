#include "segment/index_set.h"

struct index_set {
    refcount refs;
    mutex adding;
    _Atomic(index_slot *) slots; /* Grows at the head, and is read without the lock. */
};

upw_status index_set_new(index_set **out, upw_error *err) {
    index_set *set;
    TRY(NEW(set, 1, err));
    refs_init(&set->refs);
    mutex_init(&set->adding);
    *out = set;
    return UPW_OK;
}

index_set *index_set_ref(index_set *set) {
    if (set) refs_add(&set->refs);
    return set;
}

void index_set_unref(index_set *set) {
    if (!set || !refs_drop(&set->refs)) return;
    for (index_slot *slot = set->slots, *next; slot; slot = next) {
        next = slot->next;
        built_index_unref(slot->index);
        mem_free(slot);
    }
    mem_free(set);
}

static index_slot *find_slot(const index_set *set, const index_def *def, int32_t field_id) {
    index_slot *slot = set->slots;
    while (slot && (slot->type != def->type || slot->field_id != field_id ||
                    slot->fingerprint != def->fingerprint))
        slot = slot->next;
    return slot;
}

static index_slot *add_slot(index_set *set, const index_def *def, int32_t field_id) {
    mutex_lock(&set->adding);
    index_slot *slot = find_slot(set, def, field_id);
    if (!slot && (slot = mem_zalloc(1, sizeof *slot))) {
        slot->next = set->slots;
        slot->type = def->type;
        slot->field_id = field_id;
        slot->declared_field_id = def->field_id;
        slot->fingerprint = def->fingerprint;
        mutex_init(&slot->building.inner);
        mutex_init(&slot->extending.inner);
        mutex_init(&slot->lock);
        set->slots = slot;
    }
    mutex_unlock(&set->adding);
    return slot;
}

upw_status index_set_slot(index_set *set, const index_def *def, int32_t field_id, index_slot **out,
                          upw_error *err) {
    if (!(*out = find_slot(set, def, field_id))) *out = add_slot(set, def, field_id);
    return *out ? UPW_OK : FAIL_MEMORY(err);
}

bool index_set_has(const index_set *set, const index_def *def) {
    for (const index_slot *slot = set->slots; slot; slot = slot->next)
        if (slot->type == def->type && slot->declared_field_id == def->field_id &&
            slot->fingerprint == def->fingerprint)
            return true;
    return false;
}

static _Atomic uint64_t losses;

uint64_t index_sets_losses(void) {
    return losses;
}

static void drop_stored(index_set *set, bool all_remote) {
    for (index_slot *slot = set->slots; slot; slot = slot->next) {
        /* A job that found its index gone would build it again from the rows. */
        bool is_idle = all_remote && checked_try(&slot->building);
        mutex_lock(&slot->lock);
        built_index *index = slot->index;
        const blob *stored = index ? index->stored : NULL;
        upw_status fault = stored ? stored->fault : UPW_OK;
        bool drops = fault != UPW_OK || (is_idle && stored && stored->is_remote);
        if (drops) {
            slot->has_damaged_sidecar = fault == UPW_CORRUPT;
            slot->index = NULL;
            slot->rows = slot->part_count = 0;
            for (size_t kind = 0; kind < COUNT_OF(slot->stored); kind++) slot->stored[kind] = false;
            slot->was_looked_for = false;
            losses += fault != UPW_OK;
        }
        mutex_unlock(&slot->lock);
        if (is_idle) checked_unlock(&slot->building);
        if (drops) built_index_unref(index);
    }
}

void index_set_drop_lost(index_set *set) {
    drop_stored(set, false);
}

void index_set_drop_remote(index_set *set) {
    drop_stored(set, true);
}

built_index *index_slot_get(index_slot *slot) {
    mutex_lock(&slot->lock);
    built_index *index = built_index_ref(slot->index);
    mutex_unlock(&slot->lock);
    return index;
}

static bool is_as_good(const built_index *index, const built_index *old) {
    if (index->rows != old->rows) return index->rows > old->rows;
    return index->part_count <= old->part_count && index->is_outdated <= old->is_outdated;
}

void index_slot_publish(index_slot *slot, built_index *index) {
    built_index *unwanted = index;
    mutex_lock(&slot->lock);
    if (!slot->index || is_as_good(index, slot->index)) {
        slot->part_count = (uint32_t)index->part_count;
        unwanted = slot->index;
        slot->index = index;
        slot->rows = index->rows;
    }
    mutex_unlock(&slot->lock);
    built_index_unref(unwanted);
}
