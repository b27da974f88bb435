#include "lsm/zones.h"

#include "lsm/index_set.h"

enum { SCANS_BEFORE_BUILDING = 3 };

/* A declared scalar index has the fingerprint 0. */
static index_def zones_def(size_t position) {
    return (index_def){.type = UPW_INDEX_SCALAR, .column = position, .fingerprint = 1};
}

upw_status zones_find(const view *v, size_t position, built_index **out, upw_error *err) {
    index_def def = zones_def(position);
    index_site site;
    TRY(site_open(v, &def, &site, err));
    *out = site.slot && site_is_covered(&site) ? site_index(&site) : NULL;
    return UPW_OK;
}

static upw_status build(const index_site *site, upw_error *err) {
    upw_status rc;
    built_index *index;
    TRY(built_index_new(0, &index, err));
    index->rows = site->view->rows;
    CHECK(zone_map_build(site->values, &index->scalar_owner, err));
    CHECK(zone_map_open(slice_of(index->scalar_owner->data, index->scalar_owner->size),
                        site->values->field, index->rows, &index->zones, err));
    site_publish(site, index);
    index = NULL;
done:
    built_index_unref(index);
    return rc;
}

upw_status zones_note_scan(const view *v, size_t position, upw_error *err) {
    index_def def = zones_def(position);
    index_site site;
    TRY(site_open(v, &def, &site, err));
    if (!site.slot || !mutex_try(&site.slot->extending)) return UPW_OK;
    bool due =
        !site_is_covered(&site) && ++site.slot->misses[v->segment->kind] >= SCANS_BEFORE_BUILDING;
    upw_status rc = due ? build(&site, err) : UPW_OK;
    mutex_unlock(&site.slot->extending);
    return rc;
}
