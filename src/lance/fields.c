#include "lance/fields.h"

#include <stdlib.h>

#include "file.pb-c.h"
#include "lance/logical_type.h"
#include "lance/protobuf.h"

/* The key position of a key field that has none, until the key is renumbered. */
enum { UNPLACED = INT32_MAX };

void fields_assign_ids(field *parent, int32_t *next_id) {
    bool listed = field_lists_children(parent);
    for (size_t i = 0; i < parent->child_count; i++) {
        field *f = &parent->children[i];
        f->id = listed && *next_id < INT32_MAX ? (*next_id)++ : NO_FIELD_ID;
        fields_assign_ids(f, next_id);
    }
}

typedef VEC(int32_t) id_list;

static upw_status list_ids(const field *parent, id_list *ids, upw_error *err) {
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++) {
        if (parent->children[i].id >= 0) TRY(VEC_PUSH(*ids, parent->children[i].id, err));
        TRY(list_ids(&parent->children[i], ids, err));
    }
    return UPW_OK;
}

/* Also orders structs that begin with an id. */
static int compare_ids(const void *left, const void *right) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

upw_status fields_repeated_id(const field *parent, int32_t *out, upw_error *err) {
    id_list ids = {0};
    upw_status rc = list_ids(parent, &ids, err);
    if (ids.count) qsort(ids.at, ids.count, sizeof *ids.at, compare_ids);
    *out = NO_FIELD_ID;
    for (size_t i = 1; i < ids.count; i++)
        if (ids.at[i] == ids.at[i - 1]) *out = ids.at[i];
    mem_free(ids.at);
    return rc;
}

/* ---- The primary key ---- */

typedef struct key_part {
    field *f;
    size_t order;
} key_part;
typedef VEC(key_part) key_parts;

static upw_status gather_key(field *f, key_parts *parts, upw_error *err) {
    key_part part = {f, parts->count};
    if (f->key_position) TRY(VEC_PUSH(*parts, part, err));
    for (size_t i = 0; i < f->child_count; i++) TRY(gather_key(&f->children[i], parts, err));
    return UPW_OK;
}

static int compare_key_parts(const void *left, const void *right) {
    const key_part *a = left, *b = right;
    if (a->f->key_position != b->f->key_position)
        return a->f->key_position < b->f->key_position ? -1 : 1;
    if (a->f->id != b->f->id) return a->f->id < b->f->id ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static upw_status renumber_key(field *root, upw_error *err) {
    key_parts parts = {0};
    upw_status rc = gather_key(root, &parts, err);
    if (rc == UPW_OK && parts.count) {
        qsort(parts.at, parts.count, sizeof *parts.at, compare_key_parts);
        for (size_t i = 0; i < parts.count; i++) parts.at[i].f->key_position = (int32_t)i + 1;
    }
    mem_free(parts.at);
    return rc;
}

static bool metadata_says_yes(const field *f, const char *key) {
    static const char *const yeses[] = {"true", "True", "TRUE", "yes", "Yes", "YES", "1"};
    const char *value = metadata_get(&f->meta, key);
    for (size_t i = 0; value && i < COUNT_OF(yeses); i++)
        if (strcmp(value, yeses[i]) == 0) return true;
    return false;
}

static int32_t key_position_of(unsigned long stated) {
    return stated && stated < UNPLACED ? (int32_t)stated : UNPLACED;
}

static void mark_declared_key(field *parent) {
    for (size_t i = 0; i < parent->child_count; i++) {
        field *f = &parent->children[i];
        const char *position = metadata_get(&f->meta, KEY_POSITION_METADATA);
        if (!f->key_position && (position || metadata_says_yes(f, KEY_FLAG_METADATA)))
            f->key_position = key_position_of(position ? strtoul(position, NULL, 10) : 0);
        mark_declared_key(f);
    }
}

upw_status fields_apply_declared_key(field *root, upw_error *err) {
    mark_declared_key(root);
    return renumber_key(root, err);
}

/* ---- What can be stored ---- */

bool field_is_blob(const field *f) {
    return metadata_get(&f->meta, "lance-encoding:blob") || field_has_extension(f, "lance.blob.v2");
}

bool field_is_packed(const field *f) {
    return f->type == TYPE_STRUCT &&
           (metadata_says_yes(f, "packed") || metadata_says_yes(f, "lance-encoding:packed"));
}

upw_status fields_check_readable(const field *root, upw_error *err) {
    for (size_t i = 0; i < root->child_count; i++) {
        const field *f = &root->children[i];
        if (field_is_blob(f))
            return FAIL(err, UPW_UNSUPPORTED,
                        "column \"%s\" is a Lance blob, which is not supported; use a plain "
                        "large_binary column",
                        f->name);
        TRY(fields_check_readable(f, err));
    }
    return UPW_OK;
}

static const char *fixed_list_obstacle(const field *f, file_version version) {
    if (f->children[0].type == TYPE_STRUCT && f->size > 0)
        return version < FILE_V2_2 ? "a fixed-size list of structs needs file version 2.2" : NULL;
    for (; f->type == TYPE_FIXED_LIST && f->dictionary_index == TYPE_NULL; f = &f->children[0])
        if (f->size <= 0) return "a fixed-size list needs at least one item";
    bool fixed = layout_of(f->type) == LAYOUT_FIXED || f->type == TYPE_BOOL;
    if (fixed && f->dictionary_index == TYPE_NULL && (f->type != TYPE_FIXED_BINARY || f->size > 0))
        return NULL;
    return "the items of a fixed-size list must be structs or have a fixed width; use a list";
}

/* Why the field itself cannot be stored, or NULL. */
static const char *obstacle(const field *f, file_version version) {
    if (f->dictionary_index != TYPE_NULL && !logical_type_fits_dictionary(f->type))
        return "Lance has no dictionaries of such values; use the plain type";
    switch (f->type) {
    case TYPE_FIXED_BINARY: return f->size > 0 ? NULL : "a fixed-size binary needs at least a byte";
    case TYPE_FIXED_LIST: return fixed_list_obstacle(f, version);
    case TYPE_MAP:
        if (f->keys_sorted) return "Lance has no maps with sorted keys";
        return version < FILE_V2_2 ? "a map needs file version 2.2" : NULL;
    case TYPE_STRUCT:
        if (field_is_packed(f)) return "packed structs are not supported";
        return NULL;
    default: return NULL;
    }
}

static upw_status check_below(const field *parent, const field *column, file_version version,
                              upw_error *err) {
    if (!field_lists_children(parent)) return UPW_OK;
    const char *repeated;
    TRY(field_repeated_name(parent, &repeated, err));
    if (repeated) return FAIL(err, UPW_INVALID, "two columns are named \"%s\"", repeated);
    for (size_t i = 0; i < parent->child_count; i++) {
        const field *f = &parent->children[i], *top = column ? column : f;
        if (!column && strchr(f->name, '.'))
            return FAIL(err, UPW_INVALID, "column \"%s\": Lance allows no '.' in a column's name",
                        f->name);
        const char *reason = obstacle(f, version);
        if (reason)
            return FAIL(err, UPW_UNSUPPORTED, "column \"%s\": a Lance %s file cannot store %s: %s",
                        top->name, file_version_name(version), field_type_name(f).text, reason);
        TRY(check_below(f, top, version, err));
    }
    return UPW_OK;
}

upw_status fields_check_storable(const field *root, file_version version, upw_error *err) {
    TRY(fields_check_readable(root, err));
    return check_below(root, NULL, version, err);
}

/* ---- From a message ---- */

/* Node i + 1 is field i of the list, node 0 is the root, and a link of 0 is none. */
typedef struct field_node {
    uint32_t first_child, next_sibling;
} field_node;

typedef struct id_node {
    int32_t id;
    uint32_t node;
} id_node;

static upw_status link_tree(const Pb__Schema *list, id_node *ids, field_node *tree,
                            upw_error *err) {
    size_t count = list->n_fields;
    for (uint32_t i = 0; i < count; i++) ids[i] = (id_node){list->fields[i]->id, i + 1};
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++)
        if (ids[i].id < 0 || (i && ids[i].id == ids[i - 1].id))
            return FAIL(err, UPW_CORRUPT, "the field id %d is negative or used twice", ids[i].id);
    for (uint32_t node = count; node > 0; node--) {
        const Pb__Field *f = list->fields[node - 1];
        id_node root = {f->parent_id, 0};
        const id_node *parent =
            root.id == -1 ? &root : bsearch(&root, ids, count, sizeof *ids, compare_ids);
        if (!parent || parent->node >= node)
            return FAIL(err, UPW_CORRUPT, "field \"%s\" does not follow its parent, %d", f->name,
                        f->parent_id);
        tree[node].next_sibling = tree[parent->node].first_child;
        tree[parent->node].first_child = node;
    }
    return UPW_OK;
}

static upw_status read_metadata(Pb__BytesEntry *const *entries, size_t count, metadata *out,
                                upw_error *err) {
    if (count > UPW_MAX_FIELDS)
        return FAIL(err, UPW_LIMIT, "metadata has over %d entries", UPW_MAX_FIELDS);
    for (size_t i = 0; i < count; i++)
        TRY(metadata_set(out, entries[i]->key, pb_slice(entries[i]->value), err));
    return UPW_OK;
}

static upw_status read_field(const Pb__Field *from, field *f, upw_error *err) {
    TRY(field_init(f, from->name, TYPE_NULL, from->nullable, err));
    f->id = from->id;
    if (from->in_primary_key || from->primary_key_position)
        f->key_position = key_position_of(from->primary_key_position);
    TRY(read_metadata(from->metadata, from->n_metadata, &f->meta, err));
    metadata_remove(&f->meta, "lance:field_id");
    const char *extension =
        strcmp(from->logical_type, "json") == 0 ? JSONB_EXTENSION : from->extension_name;
    if (*extension) TRY(metadata_set(&f->meta, EXTENSION_NAME_KEY, slice_of_text(extension), err));
    TRY(logical_type_parse(slice_of_text(from->logical_type), f, err));
    field_recognise_extension(f);
    return UPW_OK;
}

static bool children_fit(const field *f) {
    if (f->type == TYPE_STRUCT) return true;
    if (layout_of(f->type) < LAYOUT_LIST) return f->child_count == 0;
    if (f->child_count != 1) return false;
    const field *item = &f->children[0];
    if (f->type == TYPE_FIXED_LIST) return (item->type == TYPE_STRUCT) == (item->id >= 0);
    return f->type != TYPE_MAP || (item->type == TYPE_STRUCT && item->child_count == 2);
}

static unsigned unlisted_depth(const field *f) {
    unsigned depth = 0;
    for (; f->child_count; f = &f->children[0]) depth++;
    return depth;
}

static upw_status read_children(const Pb__Schema *list, const field_node *tree, uint32_t node,
                                unsigned depth, field *parent, upw_error *err) {
    field f = {0};
    upw_status rc = UPW_OK;
    for (uint32_t child = tree[node].first_child; child; child = tree[child].next_sibling) {
        CHECK(read_field(list->fields[child - 1], &f, err));
        if (depth + unlisted_depth(&f) > UPW_MAX_NESTING)
            CHECK(FAIL(err, UPW_LIMIT, "field \"%s\" is nested over %d deep", f.name,
                       UPW_MAX_NESTING));
        CHECK(read_children(list, tree, child, depth + 1, &f, err));
        if (!children_fit(&f))
            CHECK(FAIL(err, UPW_CORRUPT, "the children of field \"%s\" do not fit its type, %s",
                       f.name, list->fields[child - 1]->logical_type));
        CHECK(field_add_child(parent, &f, err));
    }
done:
    field_free(&f);
    return rc;
}

upw_status fields_from_message(const Pb__Schema *message, schema **out, upw_error *err) {
    if (!message) return FAIL(err, UPW_CORRUPT, "the schema is missing");
    /* An SSTable has one column more than its table. */
    if (message->n_fields > UPW_MAX_FIELDS + 1)
        return FAIL(err, UPW_LIMIT, "the schema has over %d fields", UPW_MAX_FIELDS);
    id_node *ids = NULL;
    field_node *tree = NULL;
    schema *s = NULL;
    upw_status rc;
    CHECK(ALLOC(ids, message->n_fields, err));
    CHECK(NEW(tree, message->n_fields + 1, err));
    CHECK(link_tree(message, ids, tree, err));
    CHECK(schema_new(&s, err));
    CHECK(read_metadata(message->metadata, message->n_metadata, &s->root.meta, err));
    CHECK(read_children(message, tree, 0, 1, &s->root, err));
    CHECK(renumber_key(&s->root, err));
    *out = s;
    s = NULL;
done:
    schema_unref(s);
    mem_free(tree);
    mem_free(ids);
    return rc;
}

/* ---- To a message ---- */

static size_t count_listed(const field *parent) {
    size_t count = 0;
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++)
        count += 1 + count_listed(&parent->children[i]);
    return count;
}

static upw_status write_entry(pb_pool *pool, const char *key, slice value, Pb__BytesEntry **out,
                              upw_error *err) {
    TRY(PB_MESSAGE(pool, *out, &pb__bytes_entry__descriptor, err));
    (*out)->key = (char *)key;
    (*out)->value = pb_borrow(value);
    return UPW_OK;
}

/* Lance also states a key in the metadata, so that it travels with an Arrow schema. That entry
 * always follows key_position. */
static upw_status write_metadata(pb_pool *pool, const field *f, Pb__BytesEntry ***entries,
                                 size_t *count, upw_error *err) {
    TRY(PB_NEW(pool, *entries, f->meta.count + 1, err));
    for (size_t i = 0; i < f->meta.count; i++) {
        const metadata_entry *e = &f->meta.at[i];
        if (f->key_position && strcmp(e->key, KEY_POSITION_METADATA) == 0) continue;
        TRY(write_entry(pool, e->key, slice_of(e->value, e->value_size), *entries + (*count)++,
                        err));
    }
    if (!f->key_position) return UPW_OK;
    const char *position = pb_decimal(pool, (uint64_t)f->key_position);
    if (!position) return FAIL_MEMORY(err);
    return write_entry(pool, KEY_POSITION_METADATA, slice_of_text(position), *entries + (*count)++,
                       err);
}

static upw_status write_children(pb_pool *pool, const field *parent, int32_t parent_id,
                                 bytes *scratch, Pb__Schema *list, upw_error *err) {
    for (size_t i = 0; field_lists_children(parent) && i < parent->child_count; i++) {
        const field *f = &parent->children[i];
        if (f->id < 0) return FAIL(err, UPW_INVALID, "field \"%s\" has no id", f->name);
        Pb__Field *to;
        TRY(PB_MESSAGE(pool, to, &pb__field__descriptor, err));
        list->fields[list->n_fields++] = to;
        to->name = f->name;
        to->id = f->id;
        to->parent_id = parent_id;
        to->nullable = f->nullable;
        to->in_primary_key = f->key_position > 0;
        to->primary_key_position = (uint32_t)f->key_position;
        scratch->size = 0;
        TRY(logical_type_format(f, scratch, err));
        to->logical_type = pb_strdup(pool, (const char *)scratch->data);
        if (!to->logical_type) return FAIL_MEMORY(err);
        TRY(write_metadata(pool, f, &to->metadata, &to->n_metadata, err));
        TRY(write_children(pool, f, f->id, scratch, list, err));
    }
    return UPW_OK;
}

upw_status fields_to_message(pb_pool *pool, const field *root, Pb__Schema **out, upw_error *err) {
    Pb__Schema *list;
    TRY(PB_MESSAGE(pool, list, &pb__schema__descriptor, err));
    TRY(PB_NEW(pool, list->fields, count_listed(root), err));
    TRY(write_metadata(pool, root, &list->metadata, &list->n_metadata, err));
    bytes scratch = {0};
    upw_status rc = write_children(pool, root, -1, &scratch, list, err);
    bytes_free(&scratch);
    *out = list;
    return rc;
}
