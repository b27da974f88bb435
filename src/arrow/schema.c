#include "arrow/schema.h"

#include <stdlib.h>

#include "arrow/name_index.h"

bool field_is_vector(const field *f) {
    if (f->type != TYPE_FIXED_LIST || f->size == 0) return false;
    return type_is_float(f->children[0].type) || f->children[0].type == TYPE_UINT8;
}

uint32_t field_width(const field *f) {
    static const uint8_t widths[TYPE_STRUCT + 1] = {
        [TYPE_INT8] = 1,        [TYPE_INT16] = 2,     [TYPE_INT32] = 4,    [TYPE_INT64] = 8,
        [TYPE_UINT8] = 1,       [TYPE_UINT16] = 2,    [TYPE_UINT32] = 4,   [TYPE_UINT64] = 8,
        [TYPE_FLOAT16] = 2,     [TYPE_FLOAT32] = 4,   [TYPE_FLOAT64] = 8,  [TYPE_DECIMAL128] = 16,
        [TYPE_DECIMAL256] = 32, [TYPE_DATE32] = 4,    [TYPE_DATE64] = 8,   [TYPE_TIME32] = 4,
        [TYPE_TIME64] = 8,      [TYPE_TIMESTAMP] = 8, [TYPE_DURATION] = 8,
    };
    if (f->type == TYPE_FIXED_BINARY || f->type == TYPE_FIXED_LIST) return (uint32_t)f->size;
    return widths[f->type];
}

uint64_t field_fixed_bytes(const field *f) {
    uint64_t total = layout_of(f->type) == LAYOUT_FIXED ? field_width(f) : 0;
    if (f->type == TYPE_FIXED_LIST) total = field_width(f) * field_fixed_bytes(f->children);
    for (size_t i = 0; f->type == TYPE_STRUCT && i < f->child_count; i++)
        total += field_fixed_bytes(&f->children[i]);
    return MIN(total, UINT32_MAX);
}

static metadata_entry *metadata_find(const metadata *m, const char *key) {
    for (size_t i = 0; i < m->count; i++)
        if (strcmp(m->at[i].key, key) == 0) return &m->at[i];
    return NULL;
}

const char *metadata_get(const metadata *m, const char *key) {
    const metadata_entry *entry = metadata_find(m, key);
    return entry ? entry->value : NULL;
}

static upw_status metadata_append(metadata *m, const char *key, slice value, upw_error *err) {
    TRY(VEC_RESERVE(*m, 1, err));
    metadata_entry entry = {mem_strdup(key), mem_strndup((const char *)value.data, value.size),
                            value.size};
    if (!entry.key || !entry.value) {
        mem_free(entry.key);
        mem_free(entry.value);
        return FAIL_MEMORY(err);
    }
    m->at[m->count++] = entry;
    return UPW_OK;
}

upw_status metadata_set(metadata *m, const char *key, slice value, upw_error *err) {
    metadata_entry *entry = metadata_find(m, key);
    if (!entry) return metadata_append(m, key, value, err);
    char *copy = mem_strndup((const char *)value.data, value.size);
    if (!copy) return FAIL_MEMORY(err);
    mem_free(entry->value);
    entry->value = copy;
    entry->value_size = value.size;
    return UPW_OK;
}

void metadata_remove(metadata *m, const char *key) {
    metadata_entry *entry = metadata_find(m, key);
    if (!entry) return;
    mem_free(entry->key);
    mem_free(entry->value);
    m->count--;
    memmove(entry, entry + 1, (size_t)(m->at + m->count - entry) * sizeof *entry);
}

upw_status metadata_copy(const metadata *from, metadata *to, upw_error *err) {
    *to = (metadata){0};
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < from->count && rc == UPW_OK; i++) {
        const metadata_entry *entry = &from->at[i];
        rc = metadata_append(to, entry->key, slice_of(entry->value, entry->value_size), err);
    }
    if (rc != UPW_OK) metadata_free(to);
    return rc;
}

void metadata_free(metadata *m) {
    for (size_t i = 0; i < m->count; i++) {
        mem_free(m->at[i].key);
        mem_free(m->at[i].value);
    }
    mem_free(m->at);
    *m = (metadata){0};
}

upw_status field_init(field *f, const char *name, type_id type, bool nullable, upw_error *err) {
    *f = (field){.id = NO_FIELD_ID, .type = type, .nullable = nullable};
    return STRDUP(f->name, name, err);
}

/* The children lie in room for a power of two, so that adding many takes linear time. */
static size_t room_for(size_t children) {
    return children <= 1 ? children : (size_t)2 << (63 - __builtin_clzll(children - 1));
}

upw_status field_copy(const field *from, field *to, upw_error *err) {
    upw_status rc = UPW_OK;
    *to = *from;
    to->name = to->zone = NULL;
    to->meta = (metadata){0};
    to->children = NULL;
    to->child_count = 0;
    to->names = NULL;
    if (from->name) CHECK(STRDUP(to->name, from->name, err));
    if (from->zone) CHECK(STRDUP(to->zone, from->zone, err));
    CHECK(metadata_copy(&from->meta, &to->meta, err));
    if (from->child_count) CHECK(ALLOC(to->children, room_for(from->child_count), err));
    for (; to->child_count < from->child_count; to->child_count++)
        CHECK(field_copy(&from->children[to->child_count], &to->children[to->child_count], err));
    name_index_extend(to);
done:
    if (rc != UPW_OK) field_free(to);
    return rc;
}

upw_status field_add_child(field *parent, field *child, upw_error *err) {
    size_t count = parent->child_count;
    field *children = parent->children;
    if (count == room_for(count))
        children = mem_realloc(children, count, room_for(count + 1), sizeof *children);
    if (!children) {
        field_free(child);
        return FAIL_MEMORY(err);
    }
    parent->children = children;
    children[parent->child_count++] = *child;
    *child = (field){0};
    name_index_extend(parent);
    return UPW_OK;
}

void field_remove_child(field *parent, size_t index) {
    field *child = &parent->children[index];
    name_index_drop(parent);
    field_free(child);
    memmove(child, child + 1, (--parent->child_count - index) * sizeof *child);
}

upw_status field_rename_child(field *parent, size_t index, const char *name, upw_error *err) {
    char *copy;
    TRY(STRDUP(copy, name, err));
    name_index_drop(parent);
    mem_free(parent->children[index].name);
    parent->children[index].name = copy;
    return UPW_OK;
}

void field_free(field *f) {
    name_index_drop(f);
    for (size_t i = 0; i < f->child_count; i++) field_free(&f->children[i]);
    mem_free(f->children);
    mem_free(f->name);
    mem_free(f->zone);
    metadata_free(&f->meta);
    *f = (field){0};
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* By sorting, since there may be too many to compare every pair. */
upw_status field_repeated_name(const field *parent, const char **out, upw_error *err) {
    *out = NULL;
    if (parent->child_count < 2) return UPW_OK;
    const char **names;
    TRY(ALLOC(names, parent->child_count, err));
    for (size_t i = 0; i < parent->child_count; i++) names[i] = parent->children[i].name;
    qsort(names, parent->child_count, sizeof *names, compare_names);
    for (size_t i = 1; i < parent->child_count && !*out; i++)
        if (strcmp(names[i - 1], names[i]) == 0) *out = names[i];
    mem_free(names);
    return UPW_OK;
}

/* Ids nearly always rise with the children, so a bisection is tried first. */
ptrdiff_t field_child_with_id(const field *parent, int32_t id) {
    for (size_t low = 0, high = id < 0 ? 0 : parent->child_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (parent->children[middle].id == id) return (ptrdiff_t)middle;
        if (parent->children[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].id == id) return (ptrdiff_t)i;
    return -1;
}

const field *field_find_id(const field *parent, int32_t id) {
    for (size_t i = 0; i < parent->child_count; i++) {
        const field *child = &parent->children[i];
        const field *found = child->id == id ? child : field_find_id(child, id);
        if (found) return found;
    }
    return NULL;
}

static int folded(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool same_but_for_case(const char *a, const char *b) {
    for (; *a && folded(*a) == folded(*b); a++) b++;
    return *a == *b;
}

/* Levenshtein distance without regard to case, or SIZE_MAX for names too long to be typed. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[64], a_size = strlen(a), b_size = strlen(b);
    if (a_size >= COUNT_OF(row) || b_size >= COUNT_OF(row)) return SIZE_MAX;
    for (size_t j = 0; j <= b_size; j++) row[j] = j;
    for (size_t i = 0; i < a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_size; j++) {
            size_t replaced = diagonal + (folded(a[i]) != folded(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_size];
}

static void suggest_child(const field *parent, const char *name, upw_error *err) {
    enum { MAX_LISTED = 12 };
    const char *nearest = NULL;
    size_t least = 3 + strlen(name) / 8;
    for (size_t i = 0; i < parent->child_count; i++) {
        size_t distance = edit_distance(name, parent->children[i].name);
        if (distance >= least || distance >= strlen(name)) continue;
        least = distance;
        nearest = parent->children[i].name;
    }
    if (nearest) {
        error_append(err, "; did you mean '%s'?", nearest);
        return;
    }
    for (size_t i = 0; i < MIN(parent->child_count, MAX_LISTED); i++)
        error_append(err, "%s'%s'", i ? ", " : "; there are ", parent->children[i].name);
    if (parent->child_count > MAX_LISTED) error_append(err, ", ...");
}

upw_status field_resolve_child(const field *parent, const char *name, size_t *index,
                               upw_error *err) {
    ptrdiff_t found = field_child_named(parent, name);
    bool exact = found >= 0;
    for (size_t i = 0; !exact && i < parent->child_count; i++) {
        if (!same_but_for_case(parent->children[i].name, name)) continue;
        if (found >= 0)
            return FAIL(err, UPW_INVALID, "'%s' is ambiguous: it could be '%s' or '%s'", name,
                        parent->children[found].name, parent->children[i].name);
        found = (ptrdiff_t)i;
    }
    if (found >= 0) {
        *index = (size_t)found;
        return UPW_OK;
    }
    if (parent->name && *parent->name)
        error_set(err, UPW_INVALID, "unknown field '%s' in '%s'", name, parent->name);
    else
        error_set(err, UPW_INVALID, "unknown column '%s'", name);
    suggest_child(parent, name, err);
    return UPW_INVALID;
}

static bool same_parameters(const field *a, const field *b) {
    switch (a->type) {
    case TYPE_DECIMAL128:
    case TYPE_DECIMAL256: return a->precision == b->precision && a->scale == b->scale;
    case TYPE_TIMESTAMP:
        return a->unit == b->unit && strcmp(a->zone ? a->zone : "", b->zone ? b->zone : "") == 0;
    case TYPE_TIME32:
    case TYPE_TIME64:
    case TYPE_DURATION: return a->unit == b->unit;
    case TYPE_FIXED_BINARY:
    case TYPE_FIXED_LIST: return a->size == b->size;
    case TYPE_LARGE_BINARY: return a->extension == b->extension;
    default: return true;
    }
}

/* `named` is false for a map's entries, whose two children are known by position. */
static bool same_type(const field *a, const field *b, bool named) {
    if (a->type != b->type || a->child_count != b->child_count || !same_parameters(a, b))
        return false;
    for (size_t i = 0; i < a->child_count; i++) {
        const field *x = &a->children[i], *y = &b->children[i];
        if (named && a->type == TYPE_STRUCT && strcmp(x->name, y->name) != 0) return false;
        if (!same_type(x, y, a->type != TYPE_MAP)) return false;
    }
    return true;
}

bool field_same_type(const field *a, const field *b) {
    return a == b || same_type(a, b, true);
}

upw_status schema_new(schema **out, upw_error *err) {
    static const field empty = {.name = "", .id = NO_FIELD_ID, .type = TYPE_STRUCT};
    return schema_of_root(&empty, out, err);
}

upw_status schema_of_root(const field *root, schema **out, upw_error *err) {
    schema *s;
    TRY(ALLOC(s, 1, err));
    refs_init(&s->refs);
    atomic_init(&s->shown, NULL);
    upw_status rc = field_copy(root, &s->root, err);
    if (rc == UPW_OK)
        *out = s;
    else
        mem_free(s);
    return rc;
}

upw_status schema_copy(const schema *from, schema **out, upw_error *err) {
    return schema_of_root(&from->root, out, err);
}

schema *schema_ref(const schema *s) {
    if (s) refs_add(&((schema *)s)->refs);
    return (schema *)s;
}

void schema_unref(const schema *s) {
    schema *owned = (schema *)s;
    if (!owned || !refs_drop(&owned->refs)) return;
    if (owned->shown != owned) schema_unref(owned->shown);
    field_free(&owned->root);
    mem_free(owned);
}
