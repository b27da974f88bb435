#include "catalog/reconcile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "arrow/conform.h"
#include "catalog/tombstones.h"
#include "lance/fields.h"
#include "lance/renames.h"

enum { MAX_REMEMBERED = 256 };

void schema_history_init(schema_history *h, store *st) {
    *h = (schema_history){.store = st};
    mutex_init(&h->lock);
}

static void forget(schema_history *h) {
    while (h->known.count) schema_unref(h->known.at[--h->known.count].schema);
}

void schema_history_free(schema_history *h) {
    forget(h);
    mem_free(h->known.at);
}

static past_version past_version_of(uint64_t version, const manifest *m, const schema *s) {
    return (past_version){version, m ? m->foreign_version : 0, m ? m->timestamp_ns : 0, s};
}

/* With the lock held. */
static const past_version *find_known(const schema_history *h, uint64_t version) {
    for (size_t i = 0; i < h->known.count; i++)
        if (h->known.at[i].version == version) return &h->known.at[i];
    return NULL;
}

static upw_status remember(schema_history *h, past_version past, upw_error *err) {
    mutex_lock(&h->lock);
    if (h->known.count == MAX_REMEMBERED) forget(h);
    upw_status rc = VEC_PUSH(h->known, past, err);
    if (rc == UPW_OK) schema_ref(past.schema);
    mutex_unlock(&h->lock);
    return rc;
}

/* The caller gets a reference to the schema. */
static upw_status version_of(schema_history *h, const catalog *c, uint64_t version,
                             past_version *out, upw_error *err) {
    past_version latest = past_version_of(version, c->manifest, c->schema);
    mutex_lock(&h->lock);
    const past_version *known = version == c->version ? &latest : find_known(h, version);
    if (known) *out = *known;
    if (known) schema_ref(out->schema);
    mutex_unlock(&h->lock);
    if (known) return UPW_OK;

    manifest *m = NULL;
    upw_status rc = manifest_load(h->store, "", version, &m, err);
    if (rc != UPW_OK && rc != UPW_NOT_FOUND) return rc;
    *out = past_version_of(version, m, m ? m->schema : NULL);
    if ((rc = remember(h, *out, err)) == UPW_OK) schema_ref(out->schema);
    manifest_unref(m);
    return rc;
}

row_source source_of_sstable(const manifest *dataset) {
    const char *stamp = manifest_config(dataset, BASE_VERSION_KEY);
    return (row_source){dataset->schema, stamp ? strtoull(stamp, NULL, 10) : 0,
                        dataset->timestamp_ns};
}

bool fields_identical(const field *a, const field *b) {
    if (a->id != b->id || a->nullable != b->nullable || a->key_position != b->key_position ||
        a->child_count != b->child_count || a->dictionary_index != b->dictionary_index ||
        a->extension != b->extension || strcmp(a->name ? a->name : "", b->name ? b->name : "") != 0)
        return false;
    for (size_t i = 0; i < a->child_count; i++)
        if (!fields_identical(&a->children[i], &b->children[i])) return false;
    return field_same_type(a, b);
}

/* The same type, but for whatever Lance numbers beneath it, and for the form of JSON. */
static bool same_kind(const field *a, const field *b) {
    if (field_is_json(a) && field_is_json(b)) return true;
    if (field_lists_children(a) || a->type == TYPE_STRUCT)
        return a->type == b->type && a->size == b->size &&
               (a->type == TYPE_STRUCT || field_lists_children(b));
    return field_same_type(a, b);
}

/* How a source's field is matched with one of the table. */
typedef enum { BY_ID, BY_ID_AND_NAME, BY_NAME } likeness;

/* The child of `parent` that is like child i of `source`. Only a struct's children have names that
 * mean anything, and the two of a map's entries do not. */
static const field *counterpart(const field *source, size_t i, const field *parent, likeness how,
                                bool by_place) {
    const field *f = &source->children[i];
    ptrdiff_t at = by_place       ? (i < parent->child_count ? (ptrdiff_t)i : -1)
                   : how == BY_ID ? field_child_with_id(parent, f->id)
                                  : field_child_named(parent, f->name);
    if (at < 0 || (how != BY_NAME && parent->children[at].id != f->id)) return NULL;
    return &parent->children[at];
}

static bool all_have_counterparts(const field *source, const field *table, likeness how,
                                  bool by_place) {
    for (size_t i = 0; field_lists_children(source) && i < source->child_count; i++) {
        const field *f = &source->children[i],
                    *other = counterpart(source, i, table, how, by_place);
        if (!other || !same_kind(f, other) ||
            !all_have_counterparts(f, other, how,
                                   f->type != TYPE_STRUCT || source->type == TYPE_MAP))
            return false;
    }
    return true;
}

static void take_ids_by_name(field *source, const field *table, bool by_place) {
    for (size_t i = 0; field_lists_children(source) && i < source->child_count; i++) {
        field *f = &source->children[i];
        const field *other = table ? counterpart(source, i, table, BY_NAME, by_place) : NULL;
        f->id = other ? other->id : NO_FIELD_ID;
        take_ids_by_name(f, other, f->type != TYPE_STRUCT || source->type == TYPE_MAP);
    }
}

/* Finds the latest version that has all the source's columns, leaving out those made after it was
 * written if that is known. `found->schema` is NULL if there is none. */
static upw_status find_version(schema_history *h, const catalog *c, const number_list *versions,
                               const row_source *source, const field *ids, likeness how,
                               past_version *found, upw_error *err) {
    for (size_t i = versions->count; i > 0; i--) {
        if (versions->at[i - 1] > c->version) continue;
        TRY(version_of(h, c, versions->at[i - 1], found, err));
        bool in_time = !source->written_ns || found->timestamp_ns <= source->written_ns || i == 1;
        if (found->schema && in_time &&
            all_have_counterparts(ids, &found->schema->root, how, false))
            return UPW_OK;
        schema_unref(found->schema);
    }
    found->schema = NULL;
    return UPW_OK;
}

/* Ties a source that we did not write to a version, and gives `ids` that version's ids. */
static upw_status identify(schema_history *h, const catalog *c, const row_source *source,
                           field *ids, uint64_t *stamp, upw_error *err) {
    number_list versions = {0};
    past_version found = {0};
    upw_status rc = UPW_OK;
    if (c->manifest) CHECK(manifest_versions(h->store, "", &versions, err));
    CHECK(find_version(h, c, &versions, source, ids, BY_ID_AND_NAME, &found, err));
    if (!found.schema) CHECK(find_version(h, c, &versions, source, ids, BY_NAME, &found, err));
    for (size_t i = 0; !found.schema && c->manifest && i < ids->child_count; i++) {
        const field *f = &ids->children[i],
                    *now = f->id >= 0 ? field_find_id(&c->schema->root, f->id) : NULL;
        if (now && renames_lead(c->manifest, f->id, f->name, now->name))
            CHECK(field_rename_child(ids, i, now->name, err));
        else if (now && field_child_named(&c->schema->root, f->name) < 0 &&
                 field_child_named(ids, now->name) < 0 && same_kind(f, now))
            CHECK(FAIL(err, UPW_UNSUPPORTED,
                       "no remaining version of the table tells whether its column '%s' is now "
                       "'%s'; rename that back, checkpoint, and rename it again",
                       f->name, now->name));
    }
    take_ids_by_name(ids, &(found.schema ? found.schema : c->schema)->root, false);
    *stamp = found.schema ? found.version : c->version;
done:
    schema_unref(found.schema);
    mem_free(versions.at);
    return rc;
}

/* Carries `ids` on to a later version: forgets those that it lacks, and takes its names. */
static upw_status follow(const catalog *c, field *ids, const field *later, bool after_gap,
                         upw_error *err) {
    for (size_t i = 0; field_lists_children(ids) && i < ids->child_count; i++) {
        field *f = &ids->children[i];
        const field *now = later && f->id >= 0 ? counterpart(ids, i, later, BY_ID, false) : NULL;
        if (now && after_gap && !same_kind(f, now)) now = NULL;
        if (now && strcmp(f->name, now->name) != 0) {
            if (after_gap && ids->type == TYPE_STRUCT &&
                !renames_lead(c->manifest, f->id, f->name, now->name))
                return FAIL(err, UPW_UNSUPPORTED,
                            "the versions that would tell whether column '%s' was renamed to '%s', "
                            "or dropped, have been cleaned up; give it its old name or drop it "
                            "with the tool that changed it, then checkpoint",
                            f->name, now->name);
            TRY(field_rename_child(ids, i, now->name, err));
        }
        if (!now) f->id = NO_FIELD_ID;
        TRY(follow(c, f, now, after_gap, err));
    }
    return UPW_OK;
}

static upw_status follow_history(schema_history *h, const catalog *c, uint64_t stamp, field *ids,
                                 upw_error *err) {
    enum { FEW_VERSIONS = 64 };
    number_list listed = {0};
    /* After a long stretch, most versions may be gone; a listing says so in one request. */
    if (c->version - stamp > FEW_VERSIONS) TRY(manifest_versions(h->store, "", &listed, err));
    upw_status rc = UPW_OK;
    size_t next = 0;
    for (uint64_t last = stamp, version = stamp + 1; version <= c->version && rc == UPW_OK;
         version++) {
        while (next < listed.count && listed.at[next] < version) next++;
        if (next < listed.count) version = MIN(listed.at[next], c->version);
        past_version later;
        if ((rc = version_of(h, c, version, &later, err)) != UPW_OK || !later.schema) continue;
        bool doubtful_gap = version != last + 1 && later.foreign_version > last;
        rc = follow(c, ids, &later.schema->root, doubtful_gap, err);
        schema_unref(later.schema);
        last = version;
    }
    mem_free(listed.at);
    return rc;
}

/* Gives each field of `read`, which starts as the table's, the id of its source. */
static upw_status connect(field *read, const field *ids, const field *source, read_plan *p,
                          upw_error *err) {
    for (size_t i = 0; field_lists_children(read) && i < read->child_count; i++) {
        field *f = &read->children[i];
        ptrdiff_t at = ids ? field_child_with_id(ids, f->id) : -1;
        if (at < 0 && f->key_position)
            return FAIL(err, UPW_CORRUPT, "it lacks the key column '%s'", f->name);
        if (at < 0 && field_find_id(&p->source->root, f->id)) p->reused_ids = true;
        const field *stored = at < 0 ? NULL : &source->children[at];
        if (stored && !same_kind(stored, f))
            return FAIL(err, UPW_CORRUPT, "it holds column '%s' as %s, but the table has %s",
                        f->name, field_type_name(stored).text, field_type_name(f).text);
        f->id = stored ? stored->id : NO_FIELD_ID;
        TRY(connect(f, stored ? &ids->children[at] : NULL, stored, p, err));
    }
    return UPW_OK;
}

static bool ids_are_complete(const field *parent) {
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++)
        if (parent->children[i].id < 0 || !ids_are_complete(&parent->children[i])) return false;
    return true;
}

/* Values are found by the source's ids, so it is numbered afresh unless each field has its own. */
static upw_status make_ids_distinct(field *source, upw_error *err) {
    int32_t repeated;
    TRY(fields_repeated_id(source, &repeated, err));
    if (repeated != NO_FIELD_ID || !ids_are_complete(source))
        fields_assign_ids(source, &(int32_t){0});
    return UPW_OK;
}

/* Two of a source's fields may stand for the same one of the table, by name or by id. */
static upw_status refuse_twins(const field *ids, upw_error *err) {
    int32_t repeated;
    TRY(fields_repeated_id(ids, &repeated, err));
    if (repeated == NO_FIELD_ID) return UPW_OK;
    return FAIL(err, UPW_CORRUPT, "it holds column '%s' twice", field_find_id(ids, repeated)->name);
}

/* The source's own column takes no part in the matching. */
static upw_status set_tombstone_apart(read_plan *p, upw_error *err) {
    field *root = &p->source->root;
    p->tombstone_column = field_child_named(root, TOMBSTONE_COLUMN);
    if (p->tombstone_column < 0) return UPW_OK;
    if (root->children[p->tombstone_column].type != TYPE_BOOL)
        return FAIL(err, UPW_CORRUPT, "its " TOMBSTONE_COLUMN " column is not boolean");
    field_remove_child(root, (size_t)p->tombstone_column);
    return UPW_OK;
}

upw_status read_plan_make(schema_history *h, const catalog *c, const row_source *source,
                          read_plan *out, upw_error *err) {
    read_plan p = {.stamp = c->manifest ? source->stamp : 0, .foreign = !source->stamp};
    schema *ids = NULL;
    upw_status rc;
    if (p.stamp > c->version)
        CHECK(FAIL(err, UPW_CORRUPT,
                   "it refers to version %" PRIu64 ", which the table does not have", p.stamp));
    CHECK(schema_copy(source->schema, &p.source, err));
    CHECK(set_tombstone_apart(&p, err));
    CHECK(schema_copy(p.source, &ids, err));
    if (!p.stamp) CHECK(identify(h, c, source, &ids->root, &p.stamp, err));
    CHECK(follow_history(h, c, p.stamp, &ids->root, err));
    CHECK(refuse_twins(&ids->root, err));
    CHECK(make_ids_distinct(&p.source->root, err));
    CHECK(schema_copy(c->fresh_schema, &p.read, err));
    CHECK(connect(&p.read->root, &ids->root, &p.source->root, &p, err));
    *out = p;
    p = (read_plan){0};
done:
    schema_unref(ids);
    read_plan_free(&p);
    return rc;
}

/* `skip` is a child of `a` that the source leaves out, or -1. */
static const array *stored_child(const array *a, ptrdiff_t at, ptrdiff_t skip) {
    return a->children[at + (skip >= 0 && at >= skip)];
}

upw_status read_plan_check(const read_plan *p, const array *batch, upw_error *err) {
    ptrdiff_t marks = p->tombstone_column;
    if (marks >= 0 && batch->children[marks]->null_count)
        return FAIL(err, UPW_CORRUPT, "its " TOMBSTONE_COLUMN " column has nulls");
    for (size_t i = 0; p->foreign && i < p->read->root.child_count; i++) {
        const field *f = &p->read->root.children[i];
        if (f->key_position &&
            stored_child(batch, field_child_with_id(&p->source->root, f->id), marks)->null_count)
            return FAIL(err, UPW_CORRUPT, "its key column '%s' has nulls", f->name);
    }
    return UPW_OK;
}

static upw_status rebuild(const field *read, const field *source, const array *a, ptrdiff_t skip,
                          array **out, upw_error *err) {
    if (field_is_json(read)) return array_cast_stored(source, a, read, out, err);
    if (!field_lists_children(read)) {
        *out = array_ref(a);
        return UPW_OK;
    }
    array *made;
    TRY(array_new(read, a->length, &made, err));
    made->null_count = a->null_count;
    made->validity = a->validity;
    made->offsets = a->offsets;
    for (size_t i = 0; i < COUNT_OF(a->owners); i++) made->owners[i] = buffer_ref(a->owners[i]);
    size_t child_rows = read->type == TYPE_STRUCT ? a->length : a->children[0]->length;
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < read->child_count && rc == UPW_OK; i++) {
        const field *f = &read->children[i];
        ptrdiff_t at = f->id < 0 ? -1 : field_child_with_id(source, f->id);
        if (at >= 0)
            rc = rebuild(f, &source->children[at], stored_child(a, at, skip), -1,
                         &made->children[i], err);
    }
    if (rc == UPW_OK) rc = array_fill_nulls(read, made, child_rows, err);
    if (rc == UPW_OK)
        *out = made;
    else
        array_unref(made);
    return rc;
}

upw_status read_plan_apply(const read_plan *p, const array *batch, array **out, upw_error *err) {
    return rebuild(&p->read->root, &p->source->root, batch, p->tombstone_column, out, err);
}

void read_plan_free(read_plan *p) {
    schema_unref(p->source);
    schema_unref(p->read);
    *p = (read_plan){0};
}
