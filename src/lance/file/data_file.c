/* Columns follow the schema depth first. In 2.0 every field has one; later only the leaves do. A
 * packed struct or a blob is one column in either. */
#include "lance/file/data_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "file.pb-c.h"
#include "lance/fields.h"
#include "lance/protobuf.h"
#include "store/cache_trust.h"

static size_t count_fields(const field *parent) {
    size_t count = 0;
    for (size_t i = 0; i < parent->child_count; i++)
        count +=
            1 +
            (field_lists_children(&parent->children[i]) ? count_fields(&parent->children[i]) : 0);
    return count;
}

/* There is room for them all, so `parent` stays where it is. */
static void list_fields(data_file *f, const field *from, stored_field *parent, int32_t *columns) {
    for (size_t i = 0; i < from->child_count; i++) {
        const field *child = &from->children[i];
        stored_field *s = &f->fields.at[f->fields.count++];
        *s = (stored_field){.field = child, .id = child->id, .column = NO_COLUMN, .parent = parent};
        s->is_member = parent && (parent->holds_values || parent->is_member);
        s->holds_values = !s->is_member && (!field_lists_children(child) ||
                                            field_is_packed(child) || field_is_blob(child));
        if (s->is_member)
            s->column = parent->column;
        else if (s->holds_values || f->container.version == FILE_V2_0)
            s->column = (*columns)++;
        if (field_lists_children(child)) list_fields(f, child, s, columns);
        s->descendants = (uint32_t)(f->fields.at + f->fields.count - s - 1);
    }
}

/* A manifest gives the table's id for each column, which may differ from the id in the file's own
 * schema. It says nothing of fields without a column: a struct above the leaves, or a member of a
 * packed struct. If a column has been renumbered, the file's ids for those may mean other fields by
 * now, so they are dropped. */
static void assign_ids(data_file *f, const int32_t *id_of_column) {
    for (stored_field *s = f->fields.at; s < END_OF(f->fields.at, f->fields.count); s++) {
        if (s->column == NO_COLUMN) continue;
        if (s->is_member) {
            if (s->parent->id != s->parent->field->id) s->id = NO_FIELD_ID;
            continue;
        }
        s->id = id_of_column[s->column];
        if (s->id == NO_FIELD_ID || s->id == s->field->id) continue;
        for (stored_field *up = s->parent; up && up->column == NO_COLUMN; up = up->parent)
            up->id = NO_FIELD_ID;
    }
}

static upw_status apply_ref(data_file *f, const data_file_ref *ref, upw_error *err) {
    uint32_t count = f->container.column_count;
    if (ref->size && ref->size != f->container.whole->bytes.size)
        return FAIL(err, UPW_CORRUPT, "it has %zu bytes, but the manifest says %" PRIu64,
                    f->container.whole->bytes.size, ref->size);
    for (size_t i = 0; i < ref->field_count; i++)
        if (ref->column_indices[i] >= (int64_t)count)
            return FAIL(err, UPW_CORRUPT, "the manifest names column %d of its %u",
                        ref->column_indices[i], count);
    int32_t *ids;
    TRY(ALLOC(ids, count, err));
    for (size_t i = 0; i < count; i++) ids[i] = NO_FIELD_ID;
    for (size_t i = ref->field_count; i-- > 0;)
        if (ref->column_indices[i] >= 0 && ref->field_ids[i] >= 0)
            ids[ref->column_indices[i]] = ref->field_ids[i];
    assign_ids(f, ids);
    mem_free(ids);
    return UPW_OK;
}

static int compare_ids(const void *a, const void *b) {
    int32_t x = (*(stored_field *const *)a)->id, y = (*(stored_field *const *)b)->id;
    return (x > y) - (x < y);
}

static upw_status index_fields(data_file *f, const data_file_ref *ref, upw_error *err) {
    size_t count = count_fields(&f->schema->root);
    TRY(VEC_RESERVE(f->fields, count, err));
    TRY(VEC_RESERVE(f->by_id, count, err));
    int32_t columns = 0;
    list_fields(f, &f->schema->root, NULL, &columns);
    if ((uint32_t)columns != f->container.column_count)
        return FAIL(err, UPW_CORRUPT, "its schema needs %d columns, but it has %u", columns,
                    f->container.column_count);
    if (ref) TRY(apply_ref(f, ref, err));
    for (size_t i = 0; i < count; i++)
        if (f->fields.at[i].id >= 0) f->by_id.at[f->by_id.count++] = &f->fields.at[i];
    qsort(f->by_id.at, f->by_id.count, sizeof *f->by_id.at, compare_ids);
    return UPW_OK;
}

static upw_status parse_descriptor(data_file *f, upw_error *err) {
    slice stored;
    TRY(container_buffer(&f->container, 0, &stored, err));
    pb_pool pool = {0};
    Pb__FileDescriptor *m;
    upw_status rc;
    CHECK(pb_unpack(&pool, &pb__file_descriptor__descriptor, stored, &m, err));
    if (!m->schema) CHECK(FAIL(err, UPW_CORRUPT, "it has no schema"));
    if (m->rows > UINT32_MAX) CHECK(FAIL(err, UPW_LIMIT, "it has more than 2^32 - 1 rows"));
    f->rows = m->rows;
    CHECK(fields_from_message(m->schema, &f->schema, err));
    f->has_sound_json = metadata_get(&f->schema->root.meta, SOUND_JSON_KEY) != NULL;
    metadata_remove(&f->schema->root.meta, SOUND_JSON_KEY);
    const char *plain_bytes = metadata_get(&f->schema->root.meta, PLAIN_BYTES_KEY);
    if (plain_bytes && f->container.sealed)
        f->plain_bytes = MIN(strtoull(plain_bytes, NULL, 10), UINT64_C(1) << 48);
    metadata_remove(&f->schema->root.meta, PLAIN_BYTES_KEY);
done:
    pb_pool_free(&pool);
    return rc;
}

upw_status data_file_open(data_file *f, store *st, const char *path, const data_file_ref *ref,
                          page_cache *cache, upw_error *err) {
    *f = (data_file){.cache = cache};
    TRY(STRDUP(f->name, path, err));
    blob *mapped;
    TRY(store_map_part(st, path, container_likely_tail(ref ? ref->size : 0), true, &mapped, err));
    upw_status rc = container_open(&f->container, mapped, path, err);
    if (rc == UPW_OK) rc = parse_descriptor(f, err);
    if (rc == UPW_OK) rc = index_fields(f, ref, err);
    if (rc == UPW_CORRUPT || rc == UPW_UNSUPPORTED) blob_evict(mapped);
    blob_unref(mapped);
    if (rc != UPW_OK && rc != UPW_NO_MEMORY) error_prefix(err, "%s", path);
    return rc;
}

void data_file_close(data_file *f) {
    for (size_t i = 0; i < f->fields.count; i++)
        stored_column_free(atomic_load(&f->fields.at[i].opened));
    mem_free(f->fields.at);
    mem_free(f->by_id.at);
    schema_unref(f->schema);
    container_close(&f->container);
    mem_free(f->name);
}

stored_field *data_file_find(const data_file *f, int32_t id) {
    const stored_field wanted = {.id = id}, *key = &wanted;
    stored_field **found = bsearch(&key, f->by_id.at, f->by_id.count, sizeof key, compare_ids);
    return found ? *found : NULL;
}

static bool is_list_column(const stored_field *s) {
    return s->column != NO_COLUMN && !s->is_member && layout_of(s->field->type) == LAYOUT_LIST;
}

static upw_status link_lists(data_file *f, const stored_field *of, stored_column *c,
                             upw_error *err) {
    unsigned depth = c->leaf.depth - 1;
    for (stored_field *up = of->parent; up; up = up->parent) {
        depth--;
        if (is_list_column(up)) TRY(data_file_column(f, up, &c->lists[depth], err));
    }
    if (stored_column_rows(c) != f->rows)
        return FAIL(err, UPW_CORRUPT, "%s, column \"%s\": it has %zu rows, not %" PRIu64, f->name,
                    leaf_name(&c->leaf).text, stored_column_rows(c), f->rows);
    return UPW_OK;
}

upw_status data_file_column(data_file *f, stored_field *of, const stored_column **out,
                            upw_error *err) {
    stored_column *earlier = atomic_load_explicit(&of->opened, memory_order_acquire), *c;
    *out = earlier;
    if (earlier) return UPW_OK;
    if (field_is_blob(of->field))
        return FAIL(err, UPW_UNSUPPORTED,
                    "%s: column \"%s\" is a Lance blob, which is not supported", f->name,
                    of->field->name);
    const field *path[MAX_PATH_DEPTH], **first = path + MAX_PATH_DEPTH;
    for (const stored_field *up = of; up; up = up->parent) {
        ASSERT(first > path);
        *--first = up->field;
    }
    TRY(stored_column_open(&f->container, f->name, f->cache, (uint32_t)of->column, first,
                           (unsigned)(path + MAX_PATH_DEPTH - first), &c, err));
    upw_status rc = link_lists(f, of, c, err);
    if (rc == UPW_OK && atomic_compare_exchange_strong(&of->opened, &earlier, c)) {
        *out = c;
        return UPW_OK;
    }
    stored_column_free(c);
    *out = earlier;
    return rc;
}

static upw_status decode_column(const stored_column *c, size_t rows, upw_error *err) {
    for (size_t start = 0, count; start < rows; start += count) {
        array *decoded;
        count = rows - start;
        TRY(interrupt_check(err));
        TRY(stored_column_span(c, start, &count, err));
        TRY(stored_column_read(c, start, count, &decoded, err));
        array_unref(decoded);
    }
    return UPW_OK;
}

upw_status data_file_verify(data_file *f, upw_error *err) {
    if (f->container.sealed) TRY(blob_need_all(f->container.pages, err));
    for (stored_field *s = f->fields.at; s < END_OF(f->fields.at, f->fields.count); s++) {
        const stored_column *c;
        if (!s->holds_values) continue;
        TRY(data_file_column(f, s, &c, err));
        TRY(decode_column(c, f->rows, err));
    }
    return UPW_OK;
}

upw_status data_file_describe(data_file *f, bytes *out, upw_error *err) {
    const container *file = &f->container;
    TRY(bytes_format(out, err, "%s: version %s, %" PRIu64 " rows, %zu bytes, %s\n", f->name,
                     file_version_name(file->version), f->rows, file->whole->bytes.size,
                     file->sealed ? "with checksums" : "no checksums"));
    for (stored_field *s = f->fields.at; s < END_OF(f->fields.at, f->fields.count); s++) {
        const stored_column *c;
        if (!s->holds_values && !is_list_column(s)) continue;
        TRY(data_file_column(f, s, &c, err));
        TRY(bytes_format(out, err, "  column %d: %s, %s, field id %d\n", s->column,
                         leaf_name(&c->leaf).text, field_type_name(s->field).text, s->id));
        TRY(stored_column_describe(c, out, err));
    }
    return UPW_OK;
}
