/* A sidecar's payload is the stored form of a vector index or of one text part. For a scalar index
 * it is a u64 size, a zone map of that size, and the index. */
#include "lsm/index_set.h"

#include "base/interrupt.h"

enum { MOST_SKIPPED_LOOKS = 64 };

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

/* ---- Built indexes ---- */

upw_status built_index_new(size_t part_count, built_index **out, upw_error *err) {
    built_index *index = mem_zalloc(1, sizeof *index + part_count * sizeof(text_part *));
    if (!index) return FAIL_MEMORY(err);
    refs_init(&index->refs);
    index->part_count = part_count;
    *out = index;
    return UPW_OK;
}

void built_index_unref(const built_index *index) {
    built_index *owned = (built_index *)index;
    if (!owned || !refs_drop(&owned->refs)) return;
    vector_index_unref(owned->vector);
    buffer_unref(owned->scalar_owner);
    for (size_t i = 0; i < owned->part_count; i++) text_part_unref(owned->parts[i]);
    mem_free(owned);
}

upw_status scalar_payload_build(column *values, const build_control *control, buffer **out,
                                upw_error *err) {
    upw_status rc;
    buffer *zones = NULL, *sorted = NULL;
    CHECK(zone_map_build(values, &zones, err));
    CHECK(scalar_index_build(values, control, &sorted, err));
    CHECK(buffer_new(8 + zones->size + sorted->size, out, err));
    store_u64((*out)->data, zones->size);
    memcpy((*out)->data + 8, zones->data, zones->size);
    memcpy((*out)->data + 8 + zones->size, sorted->data, sorted->size);
done:
    buffer_unref(zones);
    buffer_unref(sorted);
    return rc;
}

static upw_status open_scalar(const index_site *site, slice payload, built_index *index,
                              upw_error *err) {
    if (payload.size < 8 || load_u64(payload.data) > payload.size - 8)
        return FAIL(err, UPW_CORRUPT, "a scalar index is cut short");
    slice zones = slice_of(payload.data + 8, load_u64(payload.data));
    slice sorted = slice_of(zones.data + zones.size, payload.size - 8 - zones.size);
    index->rows = site->view->rows;
    TRY(zone_map_open(zones, site->values->field, index->rows, &index->zones, err));
    return scalar_index_open(sorted, site->values->field, index->rows, &index->scalar, err);
}

upw_status built_index_open(const index_site *site, buffer *stored, size_t offset,
                            built_index **out, upw_error *err) {
    upw_status rc;
    built_index *index;
    slice payload = slice_of(stored->data + offset, stored->size - offset);
    TRY(built_index_new(site->def->type == UPW_INDEX_TEXT, &index, err));
    if (site->def->type == UPW_INDEX_VECTOR) {
        CHECK(vector_index_open(stored, offset, &index->vector, err));
        index->rows = vector_index_rows(index->vector);
    } else if (site->def->type == UPW_INDEX_TEXT) {
        CHECK(text_part_open(stored, payload, &index->parts[0], err));
        index->rows = text_part_rows(index->parts[0]);
    } else {
        index->scalar_owner = buffer_ref(stored);
        index->scalar_bytes = payload;
        CHECK(open_scalar(site, payload, index, err));
    }
    *out = index;
    index = NULL;
done:
    built_index_unref(index);
    return rc;
}

static slice payload_of(const built_index *index) {
    if (index->vector) return vector_index_bytes(index->vector);
    return index->part_count ? text_part_bytes(index->parts[0]) : index->scalar_bytes;
}

/* ---- Slots ---- */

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
        slot->fingerprint = def->fingerprint;
        mutex_init(&slot->working);
        mutex_init(&slot->extending);
        mutex_init(&slot->lock);
        set->slots = slot;
    }
    mutex_unlock(&set->adding);
    return slot;
}

upw_status site_open(const view *v, const index_def *def, index_site *out, upw_error *err) {
    *out = (index_site){.view = v, .def = def};
    if (v->rows == 0) return UPW_OK;
    TRY(view_column(v, def->column, &out->values, err));
    int32_t field_id = out->values->field->id;
    if (field_id == NO_FIELD_ID) return UPW_OK;
    out->slot = find_slot(v->segment->indexes, def, field_id);
    if (!out->slot) out->slot = add_slot(v->segment->indexes, def, field_id);
    return out->slot ? UPW_OK : FAIL_MEMORY(err);
}

built_index *site_index(const index_site *site) {
    mutex_lock(&site->slot->lock);
    built_index *index = site->slot->index;
    if (index) refs_add(&index->refs);
    mutex_unlock(&site->slot->lock);
    return index;
}

void site_publish(const index_site *site, built_index *index) {
    index_slot *slot = site->slot;
    built_index *unwanted = index;
    mutex_lock(&slot->lock);
    if (index->rows >= slot->rows) {
        unwanted = slot->index;
        slot->index = index;
        slot->rows = index->rows;
    }
    mutex_unlock(&slot->lock);
    built_index_unref(unwanted);
}

/* ---- Sidecars ---- */

static bool name_sidecar(const index_site *site, sidecar_name *out) {
    return segment_sidecar(site->view->segment, index_type_name(site->def->type),
                           site->values->field, site->def->fingerprint, out);
}

/* The caller holds `extending`. A sidecar that cannot be used is no failure: it is built again. */
static upw_status map_sidecar(const index_site *site, const sidecar_name *name, upw_error *err) {
    const segment *s = site->view->segment;
    upw_status rc;
    blob *mapped = NULL;
    built_index *index = NULL;
    CHECK(sidecar_open(s->store, name, &mapped, NULL));
    CHECK(blob_need_all(mapped, NULL));
    CHECK(built_index_open(site, &mapped->bytes, SIDECAR_HEADER_BYTES, &index, NULL));
    if (index->rows != site->view->rows) goto done;
    site->slot->stored[s->kind] = true;
    site_publish(site, index);
    index = NULL;
done:
    built_index_unref(index);
    blob_unref(mapped);
    if (rc == UPW_CANCELLED) return FAIL(err, rc, "the call was interrupted");
    return rc == UPW_NO_MEMORY ? FAIL_MEMORY(err) : UPW_OK;
}

/* Another process may store the sidecar at any time, so one miss cannot be final. */
static bool time_to_look(unsigned misses) {
    return (misses & (misses - 1)) == 0 || misses % MOST_SKIPPED_LOOKS == 0;
}

upw_status site_load(const index_site *site, bool insist, upw_error *err) {
    if (site_is_memtable(site) || site_is_covered(site)) return UPW_OK;
    index_slot *slot = site->slot;
    upw_status rc = UPW_OK;
    sidecar_name name;
    TRY(mutex_lock_interruptibly(&slot->extending, err));
    if (!site_is_covered(site) &&
        (insist || time_to_look(slot->misses[site->view->segment->kind]++)) &&
        name_sidecar(site, &name))
        rc = map_sidecar(site, &name, err);
    mutex_unlock(&slot->extending);
    return rc;
}

bool site_lacks_sidecar(const index_site *site) {
    const segment *s = site->view->segment;
    return !site_is_memtable(site) && s->may_write && !site->slot->stored[s->kind];
}

static upw_status store_index(const index_site *site, const built_index *index, upw_error *err) {
    const segment *s = site->view->segment;
    sidecar_name name;
    bool has_name = name_sidecar(site, &name);
    if (has_name) TRY(sidecar_write(s->store, &name, payload_of(index), err));
    site->slot->stored[s->kind] = true;
    if (!has_name) return UPW_OK;
    mutex_lock(&site->slot->extending);
    upw_status rc = map_sidecar(site, &name, err);
    mutex_unlock(&site->slot->extending);
    return rc;
}

upw_status site_store(const index_site *site, upw_error *err) {
    if (!site_lacks_sidecar(site)) return UPW_OK;
    built_index *index = site_index(site);
    bool whole = index && index->rows == site->view->rows && index->part_count <= 1;
    upw_status rc = whole ? store_index(site, index, err) : UPW_OK;
    built_index_unref(index);
    return rc;
}
