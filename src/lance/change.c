/* The base's bytes are unpacked afresh and those messages edited, so that whatever a change does
 * not touch comes through as it was. */
#include "lance/change.h"

#include <inttypes.h>

#include "lance/mem_wal_index.h"
#include "lance/publish.h"
#include "lance/roaring_bitmap.h"
#include "lance/row_order.h"

/* ---- Fragments ---- */

static upw_status add_files(manifest_draft *d, const fragment_info *from, Pb__Fragment *to,
                            upw_error *err) {
    for (size_t i = 0; i < from->file_count; i++) {
        const data_file_ref *ref = &from->files[i];
        Pb__DataFile *file;
        TRY(PB_MESSAGE(d->pool, file, &pb__data_file__descriptor, err));
        TRY(pb_append(d->pool, &to->files, &to->n_files, file, err));
        file->path = ref->path;
        file->field_ids = ref->field_ids;
        file->column_indices = ref->column_indices;
        file->n_field_ids = file->n_column_indices = ref->field_count;
        file->major_version = 2;
        file->minor_version = ref->version;
        file->size = ref->size;
        if (strcmp(file_version_name(ref->version), d->manifest->data_format->version) != 0) {
            d->manifest->reader_flags |= FLAG_MIXED_VERSIONS;
            d->manifest->writer_flags |= FLAG_MIXED_VERSIONS;
        }
    }
    return UPW_OK;
}

static bool files_store(const fragment_info *f, int32_t field_id) {
    for (size_t file = 0; file < f->file_count; file++)
        for (size_t i = 0; i < f->files[file].field_count; i++)
            if (f->files[file].field_ids[i] == field_id) return true;
    return false;
}

/* A field lies in one file only, so the older files give up those that the new ones store. */
static upw_status join_files(manifest_draft *d, const fragment_info *from, Pb__Fragment *to,
                             upw_error *err) {

    size_t kept = 0;
    for (size_t file = 0; file < to->n_files; file++) {
        Pb__DataFile *old = to->files[file];
        bool used = false;
        for (size_t i = 0; i < old->n_field_ids; i++) {
            if (files_store(from, old->field_ids[i])) old->field_ids[i] = UNUSED_FIELD_ID;
            used |= old->field_ids[i] >= 0;
        }
        if (used) to->files[kept++] = old;
    }
    to->n_files = kept;
    return add_files(d, from, to, err);
}

static upw_status set_deletions(manifest_draft *d, const deletion_ref *from, Pb__Fragment *to,
                                upw_error *err) {
    if (to->deletion_file && (from->kind == DELETIONS_NONE || from->rows < to->deletion_file->rows))
        return FAIL(err, UPW_INVALID, "deleted rows of fragment %" PRIu64 " would return", to->id);
    if (from->kind == DELETIONS_NONE) return UPW_OK;
    TRY(PB_MESSAGE(d->pool, to->deletion_file, &pb__deletion_file__descriptor, err));
    to->deletion_file->kind = from->kind == DELETIONS_BITMAP;
    to->deletion_file->read_version = from->read_version;
    to->deletion_file->id = from->id;
    to->deletion_file->rows = from->rows;
    return UPW_OK;
}

/* Fragments are listed in order of id, and the one that has just been added is the last. */
static upw_status move_to_reserved_place(manifest_draft *d, upw_error *err) {
    uint64_t id = d->change->reserved_id;
    if (d->change->added_count != 1 || !d->base || !manifest_fragment_id_is_free(d->base, id))
        return FAIL(err, UPW_INVALID, "the fragment id %" PRIu64 " is not reserved", id);
    Pb__Fragment **all = d->manifest->fragments;
    size_t at = d->manifest->n_fragments - 1;
    Pb__Fragment *added = all[at];
    for (; at > 0 && all[at - 1]->id > id; at--) all[at] = all[at - 1];
    all[at] = added;
    d->added.at = &all[at];
    return UPW_OK;
}

static upw_status add_fragments(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    Pb__Manifest *m = d->manifest;
    uint64_t next_id = d->base ? d->base->next_fragment_id : 0;
    if (!range_fits(next_id, c->added_count, UINT32_MAX))
        return FAIL(err, UPW_LIMIT, "the table has run out of fragment ids");
    Pb__Fragment **all;
    TRY(PB_NEW(d->pool, all, m->n_fragments + c->added_count, err));
    if (m->n_fragments) memcpy(all, m->fragments, m->n_fragments * sizeof *all);
    d->added = (fragment_list){all + m->n_fragments, c->added_count};
    m->fragments = all;
    for (size_t i = 0; i < c->added_count; i++) {
        if (!c->added[i].physical_rows || !c->added[i].file_count)
            return FAIL(err, UPW_INVALID, "a new fragment needs rows and a data file");
        Pb__Fragment *f;
        TRY(PB_MESSAGE(d->pool, f, &pb__fragment__descriptor, err));
        all[m->n_fragments++] = f;
        f->id = c->reserved_id ? c->reserved_id : next_id++;
        f->physical_rows = c->added[i].physical_rows;
        TRY(add_files(d, &c->added[i], f, err));
        TRY(set_deletions(d, &c->added[i].deletions, f, err));
        if (c->reserved_id) return move_to_reserved_place(d, err);
        m->numbered_case = PB__MANIFEST__NUMBERED_MAX_FRAGMENT_ID;
        m->max_fragment_id = (uint32_t)f->id;
    }
    return UPW_OK;
}

/* The place in the list of a fragment of the base that has not been removed. */
static upw_status find_fragment(const manifest_draft *d, uint64_t id, Pb__Fragment ***slot,
                                upw_error *err) {
    const fragment_info *f = manifest_fragment(d->base, id);
    *slot = f ? &d->manifest->fragments[f - d->base->fragments] : NULL;
    if (*slot && **slot) return UPW_OK;
    return FAIL(err, UPW_INVALID, "the change names fragment %" PRIu64 ", which is not there", id);
}

upw_status change_edit_fragments(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    Pb__Fragment **slot;
    TRY(PB_NEW(d->pool, d->removed.at, c->removed_count, err));
    TRY(PB_NEW(d->pool, d->updated.at, c->updated_count, err));
    for (size_t i = 0; i < c->removed_count; i++) {
        TRY(find_fragment(d, c->removed[i], &slot, err));
        d->removed.at[d->removed.count++] = *slot;
        *slot = NULL;
    }
    for (size_t i = 0; i < c->updated_count; i++) {
        TRY(find_fragment(d, c->updated[i].id, &slot, err));
        d->updated.at[d->updated.count++] = *slot;
        if (c->kind == CHANGE_ADD_COLUMNS)
            TRY(join_files(d, &c->updated[i], *slot, err));
        else
            TRY(set_deletions(d, &c->updated[i].deletions, *slot, err));
    }
    Pb__Manifest *m = d->manifest;
    size_t kept = 0;
    for (size_t i = 0; i < m->n_fragments; i++)
        if (m->fragments[i]) m->fragments[kept++] = m->fragments[i];
    m->n_fragments = kept;
    return UPW_OK;
}

/* ---- Indexes ---- */

/* An entry that changes takes a new id, since Lance caches entries by id. */
static upw_status stamp_index(manifest_draft *d, Pb__Index *index, lance_uuid id, upw_error *err) {
    const Pb__Timestamp *now = d->manifest->timestamp;
    index->dataset_version = d->manifest->version;
    index->dated_case = PB__INDEX__DATED_CREATED_MS;
    index->created_ms = (uint64_t)(now->seconds * 1000 + now->nanos / NS_PER_MS);
    return uuid_to_message(d->pool, id, &index->id, err);
}

static upw_status add_index(manifest_draft *d, const char *name, lance_uuid id, Pb__Index **out,
                            upw_error *err) {
    TRY(PB_MESSAGE(d->pool, *out, &pb__index__descriptor, err));
    (*out)->name = (char *)name;
    (*out)->versioned_case = PB__INDEX__VERSIONED_FORMAT_VERSION;
    TRY(stamp_index(d, *out, id, err));
    return pb_append(d->pool, &d->section->indexes, &d->section->n_indexes, *out, err);
}

static upw_status cover_all_fragments(manifest_draft *d, Pb__Index *index, upw_error *err) {
    size_t count = d->manifest->n_fragments, words = bit_words(count);
    uint64_t *all;
    TRY(PB_NEW(d->pool, all, words, err));
    memset(all, 0xff, words * sizeof *all);
    bytes bitmap = {0};
    upw_status rc;
    CHECK(bitmap_encode(all, count, &bitmap, err));
    CHECK(PB_NEW(d->pool, index->fragment_bitmap.data, bitmap.size, err));
    memcpy(index->fragment_bitmap.data, bitmap.data, bitmap.size);
    index->fragment_bitmap.len = bitmap.size;
done:
    bytes_free(&bitmap);
    return rc;
}

static upw_status add_built_index(manifest_draft *d, const new_index *from, upw_error *err) {
    const schema *columns = d->change->schema ? d->change->schema : d->base->schema;
    if (!field_find_id(&columns->root, from->field_id))
        return FAIL(err, UPW_INVALID, "index \"%s\" is on field %d, which is not there", from->name,
                    from->field_id);
    Pb__Index *index;
    TRY(add_index(d, from->name, from->id, &index, err));
    TRY(PB_MESSAGE(d->pool, index->details, &pb__any__descriptor, err));
    index->details->type_url = (char *)from->type_url;
    index->field_ids = (int32_t *)&from->field_id;
    index->n_field_ids = 1;
    index->format_version = from->format_version;
    return cover_all_fragments(d, index, err);
}

static upw_status add_mem_wal(manifest_draft *d, const schema *s, Pb__Index **out, upw_error *err) {
    TRY(add_index(d, MEM_WAL_INDEX_NAME, lance_uuid_random(d->env), out, err));
    bool all = d->change->mem_wal->maintained_choice == MAINTAINS_ALL;
    TRY(change_set_config(d, (setting){MAINTAINS_ALL_KEY, all ? "true" : NULL}, err));
    TRY(change_set_config(d, (setting){RELEASED_KEY}, err));
    return mem_wal_encode(d->pool, d->change->mem_wal, &s->root, &(*out)->details, err);
}

static upw_status find_mem_wal(const manifest_draft *d, size_t *position, upw_error *err) {
    for (*position = 0; *position < d->section->n_indexes; ++*position)
        if (strcmp(d->section->indexes[*position]->name, MEM_WAL_INDEX_NAME) == 0) return UPW_OK;
    return FAIL(err, UPW_INVALID, "the table has no LSM write spec");
}

/* ---- The kinds of change ---- */

static upw_status apply_overwrite(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    Pb__Manifest *m = d->manifest;
    m->n_fragments = d->section->n_indexes = 0;
    m->data_format->version = (char *)file_version_name(c->file_version);
    m->reader_flags &= ~(uint64_t)FLAG_MIXED_VERSIONS;
    m->writer_flags &= ~(uint64_t)FLAG_MIXED_VERSIONS;
    change_forget_contents(d);
    TRY(change_set_schema(d, err));
    TRY(add_fragments(d, err));
    Pb__Index *mem_wal;
    if (c->mem_wal) TRY(add_mem_wal(d, c->schema, &mem_wal, err));
    for (size_t i = 0; i < c->index_count; i++) TRY(add_built_index(d, &c->indexes[i], err));
    Pb__Overwrite *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__overwrite__descriptor, err));
    d->transaction->overwrite = t;
    t->added = d->added.at;
    t->n_added = d->added.count;
    t->fields = m->fields;
    t->n_fields = m->n_fields;
    t->schema_metadata = m->schema_metadata;
    t->n_schema_metadata = m->n_schema_metadata;
    return UPW_OK;
}

static upw_status apply_append(manifest_draft *d, upw_error *err) {
    TRY(add_fragments(d, err));
    TRY(PB_MESSAGE(d->pool, d->transaction->append, &pb__append__descriptor, err));
    d->transaction->append->added = d->added.at;
    d->transaction->append->n_added = d->added.count;
    return UPW_OK;
}

/* Here and below, an index keeps the ids of removed fragments in its coverage: that is how Lance
 * knows to discard its entries for them. */
static upw_status apply_delete(manifest_draft *d, upw_error *err) {
    TRY(change_edit_fragments(d, err));
    Pb__Delete *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__delete__descriptor, err));
    d->transaction->deletion = t;
    t->updated = d->updated.at;
    t->n_updated = d->updated.count;
    t->removed = (uint64_t *)d->change->removed;
    t->n_removed = d->change->removed_count;
    return UPW_OK;
}

static upw_status apply_update(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    TRY(change_edit_fragments(d, err));
    TRY(add_fragments(d, err));
    Pb__Update *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__update__descriptor, err));
    d->transaction->update = t;
    t->removed = (uint64_t *)c->removed;
    t->n_removed = c->removed_count;
    t->updated = d->updated.at;
    t->n_updated = d->updated.count;
    t->added = d->added.at;
    t->n_added = d->added.count;
    if (!c->compacted_count && !c->details_update && !c->forgets_progress) return UPW_OK;

    size_t position;
    bool raised;
    TRY(find_mem_wal(d, &position, err));
    t->n_compacted = c->compacted_count;
    TRY(generations_to_message(d->pool, c->compacted, c->compacted_count, &t->compacted, err));
    if (t->n_compacted && *d->base->mem_wal->dir_id) {
        t->placed_case = PB__UPDATE__PLACED_MEM_WAL_DIR_ID;
        t->mem_wal_dir_id = (char *)d->base->mem_wal->dir_id;
    }
    Pb__Index *entry = d->section->indexes[position];
    TRY(mem_wal_advance(d->pool, d->base, c, entry->details, &raised, err));
    if (raised) TRY(change_set_config_number(d, CATCHUP_RAISED_KEY, d->manifest->version, err));
    if (c->details_update && manifest_maintains_all(d->base) && !*d->base->mem_wal->dir_id)
        TRY(change_set_config(d, (setting){MAINTAINS_ALL_KEY, "true"}, err));
    if (*d->base->mem_wal->dir_id)
        TRY(change_set_config(d, (setting){PROGRESS_DIR_KEY, d->base->mem_wal->dir_id}, err));
    return stamp_index(d, entry, lance_uuid_random(d->env), err);
}

static uint64_t live_rows(fragment_list list) {
    uint64_t rows = 0;
    for (size_t i = 0; i < list.count; i++) {
        const Pb__Fragment *f = list.at[i];
        rows += f->physical_rows - (f->deletion_file ? f->deletion_file->rows : 0);
    }
    return rows;
}

static upw_status apply_reserve_id(manifest_draft *d, upw_error *err) {
    if (d->base->next_fragment_id >= UINT32_MAX)
        return FAIL(err, UPW_LIMIT, "the table has run out of fragment ids");
    d->manifest->numbered_case = PB__MANIFEST__NUMBERED_MAX_FRAGMENT_ID;
    d->manifest->max_fragment_id = (uint32_t)d->base->next_fragment_id;
    TRY(PB_MESSAGE(d->pool, d->transaction->reserve_fragments, &pb__reserve_fragments__descriptor,
                   err));
    d->transaction->reserve_fragments->count = 1;
    return UPW_OK;
}

static upw_status apply_rewrite(manifest_draft *d, upw_error *err) {
    TRY(change_edit_fragments(d, err));
    TRY(add_fragments(d, err));
    if (!d->removed.count || live_rows(d->removed) != live_rows(d->added))
        return FAIL(err, UPW_INVALID, "a rewrite would turn %" PRIu64 " rows into %" PRIu64,
                    live_rows(d->removed), live_rows(d->added));
    Pb__Rewrite *t;
    Pb__RewriteGroup *group;
    TRY(PB_MESSAGE(d->pool, t, &pb__rewrite__descriptor, err));
    TRY(PB_MESSAGE(d->pool, group, &pb__rewrite_group__descriptor, err));
    d->transaction->rewrite = t;
    group->removed = d->removed.at;
    group->n_removed = d->removed.count;
    group->added = d->added.at;
    group->n_added = d->added.count;
    return pb_append(d->pool, &t->groups, &t->n_groups, group, err);
}

static upw_status apply_set_mem_wal(manifest_draft *d, upw_error *err) {
    if (d->base->mem_wal) return FAIL(err, UPW_INVALID, "the table already has an LSM write spec");
    Pb__Index *entry;
    Pb__CreateIndex *t;
    TRY(add_mem_wal(d, d->base->schema, &entry, err));
    TRY(PB_MESSAGE(d->pool, t, &pb__create_index__descriptor, err));
    d->transaction->create_index = t;
    return pb_append(d->pool, &t->added, &t->n_added, entry, err);
}

static upw_status apply_unset_mem_wal(manifest_draft *d, upw_error *err) {
    size_t position;
    Pb__CreateIndex *t;
    TRY(find_mem_wal(d, &position, err));
    TRY(PB_MESSAGE(d->pool, t, &pb__create_index__descriptor, err));
    d->transaction->create_index = t;
    Pb__Index **slot = d->section->indexes + position;
    TRY(pb_append(d->pool, &t->removed, &t->n_removed, *slot, err));
    memmove(slot, slot + 1, (--d->section->n_indexes - position) * sizeof *slot);
    return change_set_config(d, (setting){MAINTAINS_ALL_KEY}, err);
}

/* Say that version 5 is restored, which had compacted generation 3, and the shard has since reached
 * 9. Readers would take generations 4 to 9 for fresh rows, and the restore would not undo them. So
 * the caller's progress replaces that of version 5. */
static upw_status replace_progress(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    size_t position;
    bool raised;
    TRY(find_mem_wal(d, &position, err));
    Pb__Index *entry = d->section->indexes[position];
    change progress = {CHANGE_UPDATE, .compacted = c->compacted,
                       .compacted_count = c->compacted_count, .forgets_progress = true};
    TRY(mem_wal_advance(d->pool, c->restored, &progress, entry->details, &raised, err));
    if (raised) TRY(change_set_config_number(d, CATCHUP_RAISED_KEY, d->manifest->version, err));
    if (*c->restored->mem_wal->dir_id)
        TRY(change_set_config(d, (setting){PROGRESS_DIR_KEY, c->restored->mem_wal->dir_id}, err));
    return stamp_index(d, entry, lance_uuid_random(d->env), err);
}

static upw_status apply_restore(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    TRY(PB_MESSAGE(d->pool, d->transaction->restore, &pb__restore__descriptor, err));
    d->transaction->restore->version = (c->restored ? c->restored : d->base)->version;
    if (c->restored) return c->restored->mem_wal ? replace_progress(d, err) : UPW_OK;
    d->transaction->read_version = c->latest_version;
    d->manifest->version = c->latest_version + 1;
    return UPW_OK;
}

static upw_status apply_add_indexes(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    for (size_t i = 0; i < c->index_count; i++) TRY(add_built_index(d, &c->indexes[i], err));
    Pb__CreateIndex *t;
    TRY(PB_MESSAGE(d->pool, t, &pb__create_index__descriptor, err));
    d->transaction->create_index = t;
    t->added = d->section->indexes + d->section->n_indexes - c->index_count;
    t->n_added = c->index_count;
    return UPW_OK;
}

static upw_status apply_barrier(manifest_draft *d, upw_error *err) {
    d->transaction->tag = BARRIER_TAG;
    return change_record_lance_merge(d, true, err);
}

/* ---- What every change does ---- */

/* The members of a `change`, as bits. */
enum {
    SCHEMA = 1,
    ADDED = 2,
    UPDATED = 4,
    REMOVED = 8,
    COMPACTED = 16,
    MEM_WAL = 32,
    INDEXES = 64
};

static const struct {
    upw_status (*apply)(manifest_draft *d, upw_error *err);
    unsigned required, optional;
} kinds[] = {
    [CHANGE_CREATE] = {apply_overwrite, SCHEMA, ADDED | MEM_WAL | INDEXES},
    [CHANGE_OVERWRITE] = {apply_overwrite, SCHEMA, ADDED | MEM_WAL},
    [CHANGE_APPEND] = {apply_append, 0, ADDED},
    [CHANGE_DELETE] = {apply_delete, 0, UPDATED | REMOVED},
    [CHANGE_UPDATE] = {apply_update, 0, ADDED | UPDATED | REMOVED | COMPACTED},
    [CHANGE_REWRITE] = {apply_rewrite, REMOVED, ADDED},
    [CHANGE_ADD_COLUMNS] = {change_add_columns, SCHEMA, UPDATED},
    [CHANGE_PROJECT] = {change_project, SCHEMA, 0},
    [CHANGE_SET_KEY] = {change_set_key, 0, 0},
    [CHANGE_CONFIG] = {change_config, 0, 0},
    [CHANGE_SET_MEM_WAL] = {apply_set_mem_wal, MEM_WAL, 0},
    [CHANGE_UNSET_MEM_WAL] = {apply_unset_mem_wal, 0, 0},
    [CHANGE_RESTORE] = {apply_restore, 0, COMPACTED},
    [CHANGE_ADD_INDEXES] = {apply_add_indexes, INDEXES, 0},
    [CHANGE_BARRIER] = {apply_barrier, 0, 0},
    [CHANGE_RESERVE_ID] = {apply_reserve_id, 0, 0},
};

/* A member that the kind does not read would be lost without a word. */
static upw_status check_members(const manifest *base, const change *c, upw_error *err) {
    unsigned given =
        (c->schema ? SCHEMA : 0) | (c->added_count ? ADDED : 0) | (c->updated_count ? UPDATED : 0) |
        (c->removed_count ? REMOVED : 0) |
        (c->compacted_count || c->details_update || c->forgets_progress ? COMPACTED : 0) |
        (c->mem_wal ? MEM_WAL : 0) | (c->index_count ? INDEXES : 0);
    if (c->kind >= COUNT_OF(kinds) || (c->kind == CHANGE_CREATE) == (base != NULL) ||
        (given & ~kinds[c->kind].optional) != kinds[c->kind].required)
        return FAIL(err, UPW_INVALID, "the members of a change do not fit its kind, %d", c->kind);
    return UPW_OK;
}

static upw_status start_dataset(manifest_draft *d, manifest_messages *m, upw_error *err) {
    TRY(PB_MESSAGE(d->pool, m->manifest, &pb__manifest__descriptor, err));
    TRY(PB_MESSAGE(d->pool, m->section, &pb__index_section__descriptor, err));
    TRY(PB_MESSAGE(d->pool, m->manifest->data_format, &pb__data_format__descriptor, err));
    m->manifest->data_format->name = "lance";
    return UPW_OK;
}

static upw_status start_version(manifest_draft *d, upw_error *err) {
    Pb__Manifest *m = d->manifest;
    TRY(PB_MESSAGE(d->pool, d->transaction, &pb__transaction__descriptor, err));
    TRY(PB_MESSAGE(d->pool, m->timestamp, &pb__timestamp__descriptor, err));
    TRY(PB_MESSAGE(d->pool, m->writer, &pb__writer_version__descriptor, err));
    d->transaction->id = pb_strdup(d->pool, lance_uuid_text(lance_uuid_random(d->env)).text);
    if (!d->transaction->id) return FAIL_MEMORY(err);
    d->transaction->read_version = d->base ? d->base->version : 0;
    m->version = d->transaction->read_version + 1;
    int64_t now = d->env->wall_ns(d->env);
    m->timestamp->seconds = now / NS_PER_SECOND;
    m->timestamp->nanos = (int32_t)(now % NS_PER_SECOND);
    m->writer->library = "upwell";
    m->writer->version = UPW_VERSION;
    m->tag = m->transaction_file = "";
    m->auxiliary_position = 0;
    for (size_t i = 0; i < m->n_fields; i++) m->fields[i]->legacy_dictionary.len = 0;
    /* An older writer may have left this unset, and the highest fragment may be about to go. */
    if (d->base && d->base->next_fragment_id) {
        m->numbered_case = PB__MANIFEST__NUMBERED_MAX_FRAGMENT_ID;
        m->max_fragment_id = (uint32_t)(d->base->next_fragment_id - 1);
    }
    return UPW_OK;
}

/* Another tool may append a key that the table already has, so its fragments must be checked for
 * repeats. DISTINCT_BELOW_KEY holds the id of the first fragment that is unchecked. If none is, or
 * this change has checked them, the id moves past the fragments that we add. */
static upw_status note_distinct_keys(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    const manifest *from = c->restored ? c->restored : d->base;
    if (c->kind == CHANGE_UNSET_MEM_WAL)
        return change_set_config(d, (setting){DISTINCT_BELOW_KEY}, err);
    if (!c->mem_wal) {
        if (!from || !from->mem_wal || c->kind == CHANGE_OVERWRITE) return UPW_OK;
        uint64_t below;
        TRY(manifest_first_unchecked_fragment(d->store, from, &below, err));
        if (below < from->next_fragment_id && !c->keys_distinct)
            return change_set_config_number(d, DISTINCT_BELOW_KEY, below, err);
    }
    const Pb__Manifest *m = d->manifest;
    return change_set_config_number(d, DISTINCT_BELOW_KEY,
                                    m->numbered_case ? m->max_fragment_id + UINT64_C(1) : 0, err);
}

static upw_status edit_config(manifest_draft *d, upw_error *err) {
    const change *c = d->change;
    if (d->base) TRY(change_note_history(d, err));
    TRY(note_distinct_keys(d, err));
    for (size_t i = 0; i < c->config_count; i++) {
        if (c->kind != CHANGE_CONFIG && strncmp(c->config[i].key, "upwell.", 7) != 0)
            return FAIL(err, UPW_INVALID, "the config key \"%s\" needs a commit of its own",
                        c->config[i].key);
        TRY(change_set_config(d, c->config[i], err));
    }
    return UPW_OK;
}

static void set_flags(Pb__Manifest *m) {
    uint64_t deletions = 0;
    for (size_t i = 0; i < m->n_fragments; i++)
        if (m->fragments[i]->deletion_file) deletions = FLAG_DELETIONS;
    m->reader_flags = (m->reader_flags & ~(uint64_t)FLAG_DELETIONS) | deletions;
    m->writer_flags &= ~(uint64_t)(FLAG_DELETIONS | FLAG_CONFIG);
    m->writer_flags |= deletions | (m->n_config ? FLAG_CONFIG : 0);
}

upw_status change_apply(store *st, const manifest *base, const change *c, env *e, bool synced,
                        buffer **out, upw_error *err) {
    TRY(check_members(base, c, err));
    pb_pool pool = {0};
    manifest_draft d = {.base = base, .change = c, .store = st, .env = e, .pool = &pool};
    manifest_messages messages;
    upw_status rc;
    const manifest *from = c->restored ? c->restored : base;
    CHECK(from ? manifest_unpack(&pool, buffer_slice(loaded(from)->file), &messages, err)
               : start_dataset(&d, &messages, err));
    d.manifest = messages.manifest;
    d.section = messages.section;
    CHECK(start_version(&d, err));
    CHECK(kinds[c->kind].apply(&d, err));
    CHECK(edit_config(&d, err));
    set_flags(d.manifest);
    rc = manifest_pack(&messages, d.transaction, e, synced, out, err);
done:
    pb_pool_free(&pool);
    return rc;
}
