/* The changes that edit the schema or the config. */
#include <stdlib.h>

#include "lance/change.h"
#include "lance/fields.h"
#include "lance/logical_type.h"

typedef struct field_set {
    Pb__Field **by_id;
    size_t count;
} field_set;

static int compare_fields(const void *left, const void *right) {
    const Pb__Field *const *a = left, *const *b = right;
    return ((*a)->id > (*b)->id) - ((*a)->id < (*b)->id);
}

static upw_status current_fields(manifest_draft *d, field_set *out, upw_error *err) {
    out->count = d->manifest->n_fields;
    TRY(PB_NEW(d->pool, out->by_id, out->count, err));
    for (size_t i = 0; i < out->count; i++) out->by_id[i] = d->manifest->fields[i];
    qsort(out->by_id, out->count, sizeof *out->by_id, compare_fields);
    return UPW_OK;
}

static Pb__Field *find_field(const field_set *set, int32_t id) {
    const Pb__Field key = {.id = id}, *pointer = &key;
    Pb__Field **found = bsearch(&pointer, set->by_id, set->count, sizeof *found, compare_fields);
    return found ? *found : NULL;
}

upw_status change_set_schema(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    TRY(fields_check_storable(&c->schema->root,
                              c->kind <= CHANGE_OVERWRITE ? c->file_version : d->base->file_version,
                              err));
    Pb__Schema *list;
    TRY(fields_to_message(d->pool, &c->schema->root, &list, err));
    if (list->n_fields == 0) return FAIL(err, UPW_INVALID, "a table needs at least one column");
    for (size_t i = 0; d->change->kind <= CHANGE_OVERWRITE && i < list->n_fields; i++) {
        const Pb__Field *f = list->fields[i];
        if (f->in_primary_key && (f->nullable || f->parent_id != -1))
            return FAIL(err, UPW_INVALID, "the key column \"%s\" must be top-level and not null",
                        f->name);
    }
    d->manifest->fields = list->fields;
    d->manifest->n_fields = list->n_fields;
    d->manifest->schema_metadata = list->metadata;
    d->manifest->n_schema_metadata = list->n_metadata;
    return UPW_OK;
}

static upw_status carry_field(const Pb__Field *old, Pb__Field *f, upw_error *err) {
    bool keeps_type = strcmp(f->logical_type, old->logical_type) == 0 ||
                      logical_type_is_upgrade(old->logical_type, f->logical_type);
    if (f->parent_id != old->parent_id || !keeps_type || (old->nullable && !f->nullable))
        return FAIL(err, UPW_INVALID,
                    "field \"%s\" cannot change its type or its parent, or become non-nullable",
                    old->name);
    f->legacy_kind = old->legacy_kind;
    f->legacy_encoding = old->legacy_encoding;
    f->extension_name = old->extension_name;
    f->in_clustering_key = old->in_clustering_key;
    f->clustering_key_position = old->clustering_key_position;
    return UPW_OK;
}

/* Replaces the schema with one whose fields of the same id are the same fields. */
static upw_status evolve_schema(manifest_draft *d, field_set *before, field_set *after,
                                upw_error *err) {
    TRY(current_fields(d, before, err));
    TRY(change_set_schema(d, err));
    TRY(current_fields(d, after, err));
    for (size_t i = 0; i < after->count; i++) {
        Pb__Field *f = after->by_id[i];
        const Pb__Field *old = find_field(before, f->id);
        if (old)
            TRY(carry_field(old, f, err));
        else if (d->change->kind != CHANGE_ADD_COLUMNS || f->id < d->base->next_field_id)
            return FAIL(err, UPW_INVALID, "field \"%s\" cannot be added here with the id %d",
                        f->name, f->id);
    }
    const mem_wal_info *w = d->base->mem_wal;
    for (size_t i = 0; i < before->count; i++) {
        const Pb__Field *old = before->by_id[i];
        bool needed = d->change->kind == CHANGE_ADD_COLUMNS || old->in_primary_key ||
                      old->primary_key_position || (w && w->sharding.field_id == old->id);
        if (needed && !find_field(after, old->id))
            return FAIL(err, UPW_INVALID, "field \"%s\" cannot be dropped here", old->name);
    }
    return UPW_OK;
}

static size_t count_present(const field_set *set, const int32_t *ids, size_t count) {
    size_t present = 0;
    for (size_t i = 0; i < count; i++) present += find_field(set, ids[i]) != NULL;
    return present;
}

/* A fragment keeps one file at least, as Lance takes its length from there. */
static void drop_unused_files(Pb__Fragment *f, const field_set *fields) {
    size_t kept = 0;
    for (size_t i = 0; i < f->n_files; i++)
        if (count_present(fields, f->files[i]->field_ids, f->files[i]->n_field_ids))
            f->files[kept++] = f->files[i];
    f->n_files = kept ? kept : MIN(f->n_files, 1);
}

upw_status change_record_lance_merge(manifest_draft *d, bool may_be_omitted, upw_error *err) {
    Pb__Manifest *m = d->manifest;
    Pb__Merge *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__merge__descriptor, err));
    d->transaction->merge = t;
    t->may_be_omitted = may_be_omitted;
    t->fragments = m->fragments;
    t->n_fragments = m->n_fragments;
    t->fields = m->fields;
    t->n_fields = m->n_fields;
    t->schema_metadata = m->schema_metadata;
    t->n_schema_metadata = m->n_schema_metadata;
    return UPW_OK;
}

upw_status change_add_columns(manifest_draft *d, upw_error *err) {
    Pb__Manifest *m = d->manifest;
    field_set before, after;
    TRY(evolve_schema(d, &before, &after, err));
    TRY(change_edit_fragments(d, err));

    bool may_be_omitted = true;
    for (size_t i = 0; i < m->n_fields; i++) {
        const Pb__Field *f = m->fields[i];
        bool old_parent = f->parent_id == -1 || find_field(&before, f->parent_id);
        if (f->nullable || !old_parent || find_field(&before, f->id)) continue;
        if (d->updated.count < m->n_fragments)
            return FAIL(err, UPW_INVALID, "the new field \"%s\" needs values, or to be nullable",
                        f->name);
        may_be_omitted = false;
    }
    return change_record_lance_merge(d, may_be_omitted, err);
}

static upw_status record_projection(manifest_draft *d, bool keeps_nullability, upw_error *err) {
    TRY(PB_MESSAGE(d->pool, d->transaction->project, &pb__project__descriptor, err));
    d->transaction->project->fields = d->manifest->fields;
    d->transaction->project->n_fields = d->manifest->n_fields;
    d->transaction->project->keeps_nullability = keeps_nullability;
    return UPW_OK;
}

upw_status change_project(manifest_draft *d, upw_error *err) {
    Pb__Manifest *m = d->manifest;
    field_set before, after;
    TRY(evolve_schema(d, &before, &after, err));
    for (size_t i = 0; i < m->n_fragments; i++) drop_unused_files(m->fragments[i], &after);
    size_t kept = 0;
    for (size_t i = 0; i < d->section->n_indexes; i++) {
        Pb__Index *index = d->section->indexes[i];
        if (count_present(&after, index->field_ids, index->n_field_ids) ==
            count_present(&before, index->field_ids, index->n_field_ids))
            d->section->indexes[kept++] = index;
    }
    d->section->n_indexes = kept;
    return record_projection(d, true, err);
}

static upw_status record_edit(manifest_draft *d, Pb__MapEdits **edits, setting s, upw_error *err) {
    if (!*edits) TRY(PB_MESSAGE(d->pool, *edits, &pb__map_edits__descriptor, err));
    Pb__MapEdit *edit;
    TRY(PB_MESSAGE(d->pool, edit, &pb__map_edit__descriptor, err));
    edit->key = (char *)s.key;
    if (s.value) {
        edit->kept_case = PB__MAP_EDIT__KEPT_VALUE;
        edit->value = (char *)s.value;
    }
    return pb_append(d->pool, &(*edits)->edits, &(*edits)->n_edits, edit, err);
}

upw_status change_config(manifest_draft *d, upw_error *err) {
    Pb__UpdateConfig *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__update_config__descriptor, err));
    d->transaction->update_config = t;
    for (size_t i = 0; i < d->change->config_count; i++)
        TRY(record_edit(d, &t->config, d->change->config[i], err));
    return UPW_OK;
}

static upw_status make_key_field(manifest_draft *d, Pb__Field *f, uint32_t position,
                                 upw_error *err) {
    setting stated = {KEY_POSITION_METADATA, pb_decimal(d->pool, position)};
    if (!stated.value) return FAIL_MEMORY(err);
    Pb__BytesEntry *entry;
    TRY(PB_MESSAGE(d->pool, entry, &pb__bytes_entry__descriptor, err));
    entry->key = (char *)stated.key;
    entry->value = pb_borrow(slice_of_text(stated.value));
    TRY(pb_append(d->pool, &f->metadata, &f->n_metadata, entry, err));
    f->in_primary_key = true;
    f->primary_key_position = position;

    Pb__UpdateConfig *t = d->transaction->update_config;
    Pb__FieldEdits *edits;
    TRY(PB_MESSAGE(d->pool, edits, &pb__field_edits__descriptor, err));
    edits->field_id = f->id;
    TRY(record_edit(d, &edits->metadata, stated, err));
    return pb_append(d->pool, &t->fields, &t->n_fields, edits, err);
}

upw_status change_set_key(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    field_set fields;
    TRY(current_fields(d, &fields, err));
    for (size_t i = 0; i < fields.count; i++)
        if (fields.by_id[i]->in_primary_key || fields.by_id[i]->primary_key_position)
            return FAIL(err, UPW_INVALID, "the table already has a primary key, on \"%s\"",
                        fields.by_id[i]->name);
    if (c->key_field_count == 0) return FAIL(err, UPW_INVALID, "a primary key needs a column");
    TRY(change_config(d, err));
    bool tightened = false;
    for (size_t i = 0; i < c->key_field_count; i++) {
        Pb__Field *f = find_field(&fields, c->key_field_ids[i]);
        if (!f || f->parent_id != -1 || f->in_primary_key)
            return FAIL(err, UPW_INVALID, "field %d of the key is not a column, or is given twice",
                        c->key_field_ids[i]);
        TRY(make_key_field(d, f, (uint32_t)i + 1, err));
        tightened |= f->nullable;
        f->nullable = false;
    }
    if (!tightened) return UPW_OK;
    /* Say that a Lance writer is appending rows with a null in what now becomes the key. A change
     * of config would not stop it, so this is recorded as a change of columns, for that writer to
     * conflict with. */
    d->transaction->update_config = NULL;
    return record_projection(d, false, err);
}
