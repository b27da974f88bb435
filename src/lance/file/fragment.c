#include "lance/file/fragment.h"

#include <inttypes.h>

#include "arrow/extension.h"
#include "lance/file/overflow.h"
#include "lance/file/projection.h"
#include "lance/file/scattered.h"

/* For a fragment that is given no cache: enough to keep the dictionaries of a scan. */
enum { OWN_CACHE_BYTES = 16 << 20 };

struct fragment {
    refcount refs;
    size_t rows;
    page_cache *cache;
    /* What it takes to open remote files anew. The store is NULL if they never are. */
    store *store;
    char *directory;
    data_file_ref *listed;
    size_t file_count;
    data_file files[];
};

static upw_status fragment_new(size_t file_count, page_cache *cache, fragment **out,
                               upw_error *err) {
    fragment *f = *out = mem_zalloc(1, sizeof *f + file_count * sizeof(data_file));
    if (!f) return FAIL_MEMORY(err);
    refs_init(&f->refs);
    f->file_count = file_count;
    f->cache = page_cache_ref(cache);
    return cache ? UPW_OK : page_cache_new(OWN_CACHE_BYTES, &f->cache, err);
}

static upw_status open_listed(fragment *f, data_file *file, store *st, const char *directory,
                              const data_file_ref *ref, upw_error *err) {
    char *path = mem_format("%s%s%s", directory, directory[0] ? "/" : "", ref->path);
    if (!path) return FAIL_MEMORY(err);
    upw_status rc = data_file_open(file, st, path, ref, f->cache, err);
    mem_free(path);
    if (rc == UPW_OK && file->rows != f->rows)
        return FAIL(err, UPW_CORRUPT, "%s: it has %" PRIu64 " rows, but the manifest says %zu",
                    file->name, file->rows, f->rows);
    return rc;
}

static upw_status remember_origin(fragment *f, store *st, const char *directory,
                                  const data_file_ref *files, upw_error *err) {
    f->store = store_ref(st);
    TRY(STRDUP(f->directory, directory, err));
    TRY(NEW(f->listed, f->file_count, err));
    for (size_t i = 0; i < f->file_count; i++)
        TRY(data_file_ref_copy(&files[i], &f->listed[i], err));
    return UPW_OK;
}

upw_status fragment_open(store *st, const char *directory, const data_file_ref *files,
                         size_t file_count, uint64_t rows, page_cache *cache, fragment **out,
                         upw_error *err) {
    if (rows > UINT32_MAX) return FAIL(err, UPW_LIMIT, "a fragment has more than 2^32 - 1 rows");
    fragment *f;
    upw_status rc;
    CHECK(fragment_new(file_count, cache, &f, err));
    f->rows = rows;
    for (size_t i = 0; i < file_count; i++)
        CHECK(open_listed(f, &f->files[i], st, directory, &files[i], err));
    if (store_is_remote(st)) CHECK(remember_origin(f, st, directory, files, err));
    *out = fragment_ref(f);
done:
    fragment_unref(f);
    return rc;
}

upw_status fragment_open_file(store *st, const char *path, page_cache *cache, fragment **out,
                              upw_error *err) {
    fragment *f;
    upw_status rc;
    CHECK(fragment_new(1, cache, &f, err));
    CHECK(data_file_open(f->files, st, path, NULL, f->cache, err));
    f->rows = f->files->rows;
    *out = fragment_ref(f);
done:
    fragment_unref(f);
    return rc;
}

fragment *fragment_ref(fragment *f) {
    if (f) refs_add(&f->refs);
    return f;
}

void fragment_unref(fragment *f) {
    if (!f || !refs_drop(&f->refs)) return;
    for (size_t i = 0; i < f->file_count; i++) data_file_close(&f->files[i]);
    for (size_t i = 0; f->listed && i < f->file_count; i++) data_file_ref_free(&f->listed[i]);
    mem_free(f->listed);
    mem_free(f->directory);
    store_unref(f->store);
    page_cache_unref(f->cache);
    mem_free(f);
}

size_t fragment_rows(const fragment *f) {
    return f->rows;
}

bool fragment_is_remote(const fragment *f) {
    return f->file_count && f->files->container.whole->is_remote;
}

void fragment_recheck(const fragment *f) {
    for (size_t i = 0; i < f->file_count; i++)
        mapping_recheck(f->files[i].container.whole->mapping);
}

upw_status fragment_file_schema(fragment *f, size_t file, schema **out, upw_error *err) {
    if (file >= f->file_count) return FAIL(err, UPW_INVALID, "the fragment has no file %zu", file);
    *out = schema_ref(f->files[file].schema);
    return UPW_OK;
}

upw_status fragment_verify(fragment *f, upw_error *err) {
    for (size_t i = 0; i < f->file_count; i++) TRY(data_file_verify(&f->files[i], err));
    return UPW_OK;
}

upw_status fragment_describe(fragment *f, bytes *out, upw_error *err) {
    for (size_t i = 0; i < f->file_count; i++) TRY(data_file_describe(&f->files[i], out, err));
    return UPW_OK;
}

upw_status data_file_sealed_bytes(buffer *file, uint64_t *out, upw_error *err) {
    blob *whole;
    container c;
    TRY(blob_from_buffer(file, &whole, err));
    upw_status rc = container_open(&c, whole, "", err);
    if (rc == UPW_OK && c.sealed)
        *out = c.pages->bytes.size;
    else if (rc != UPW_NO_MEMORY)
        rc = FAIL(err, UPW_CORRUPT, "the file has no sound checksums");
    container_close(&c);
    blob_unref(whole);
    return rc;
}

/* ---- Columns ---- */

typedef struct file_column {
    column base;
    const stored_column *only; /* For a stored field without children, which needs no assembling. */
    fragment *fragment;
    projection projection;
} file_column;

static void destroy_column(column *self) {
    file_column *c = (file_column *)self;
    projection_free(&c->projection);
    fragment_unref(c->fragment);
    mem_free(c);
}

static upw_status read_leaf(column *self, size_t start, size_t most, array **out, upw_error *err) {
    const stored_column *only = ((file_column *)self)->only;
    TRY(stored_column_span(only, start, &most, err));
    return stored_column_read(only, start, most, out, err);
}

static upw_status take_leaf(column *self, const uint32_t *rows, size_t count, builder *to,
                            upw_error *err) {
    return stored_column_take(((file_column *)self)->only, rows, count, to, err);
}

static upw_status peek_leaf(column *self, uint32_t row, slice *out, upw_error *err) {
    return stored_column_peek(((file_column *)self)->only, row, out, err);
}

static upw_status gather(const stored_column *source, const uint32_t *rows, size_t count,
                         array **out, upw_error *err) {
    builder b;
    TRY(builder_init(&b, source->leaf.path, err));
    return builder_conclude(&b, stored_column_take(source, rows, count, &b, err), out, err);
}

/* The listed rows, or without a list those from `start`. */
static upw_status assemble_rows(const projection *p, const uint32_t *rows, size_t start,
                                size_t count, array **out, upw_error *err) {
    array **paths;
    TRY(NEW(paths, p->sources.count, err));
    upw_status rc;
    for (size_t i = 0; i < p->sources.count; i++)
        CHECK(rows ? gather(p->sources.at[i], rows, count, &paths[i], err)
                   : stored_column_read(p->sources.at[i], start, count, &paths[i], err));
    CHECK(projection_assemble(p, paths, count, out, err));
done:
    for (size_t i = 0; i < p->sources.count; i++) array_unref(paths[i]);
    mem_free(paths);
    return rc;
}

static upw_status read_assembled(column *self, size_t start, size_t most, array **out,
                                 upw_error *err) {
    const projection *p = &((file_column *)self)->projection;
    size_t count = MIN(MIN(most, self->rows - start), rows_per_read(p->null_row_bytes));
    for (size_t i = 0; i < p->sources.count; i++)
        TRY(stored_column_span(p->sources.at[i], start, &count, err));
    return assemble_rows(p, NULL, start, count, out, err);
}

static upw_status take_assembled(column *self, const uint32_t *rows, size_t count, builder *to,
                                 upw_error *err) {
    const projection *p = &((file_column *)self)->projection;
    if (count == 0 || (!p->sources.count && !p->is_root))
        return builder_append_nulls(to, count, err);
    array *taken;
    TRY(assemble_rows(p, rows, 0, count, &taken, err));
    upw_status rc = builder_append_range(to, taken, 0, count, err);
    array_unref(taken);
    return rc;
}

static upw_status peek_assembled(column *self, uint32_t row, slice *out, upw_error *err) {
    (void)self, (void)row, (void)err;
    *out = (slice){0};
    return UPW_OK;
}

static upw_status open_in_files(fragment *f, const field *wanted, column **out, upw_error *err) {
    static const column_ops leaf_ops = {read_leaf, take_leaf, peek_leaf, destroy_column};
    static const column_ops assembled_ops = {read_assembled, take_assembled, peek_assembled,
                                             destroy_column};
    file_column *c;
    TRY(NEW(c, 1, err));
    c->fragment = fragment_ref(f);
    projection *p = &c->projection;
    upw_status rc = projection_init(p, f->files, f->file_count, wanted, err);
    if (rc != UPW_OK) {
        destroy_column(&c->base);
        return rc;
    }
    if (p->sources.count && !p->top.children) c->only = p->sources.at[0];
    c->base = (column){c->only ? &leaf_ops : &assembled_ops, wanted, f->rows};
    *out = &c->base;
    return UPW_OK;
}

static upw_status open_stand_in(void *context, const field *wanted, column **out, upw_error *err) {
    const fragment *f = context;
    fragment *anew;
    TRY(fragment_open(f->store, f->directory, f->listed, f->file_count, f->rows, f->cache, &anew,
                      err));
    upw_status rc = open_in_files(anew, wanted, out, err);
    fragment_unref(anew);
    return rc;
}

static upw_status open_column(fragment *f, const field *wanted, column **out, upw_error *err) {
    if (!f->store) return open_in_files(f, wanted, out, err);
    column *inner;
    TRY(open_in_files(f, wanted, &inner, err));
    overflow_source source = {f->store, page_cache_stand_ins(f->cache), open_stand_in, f};
    return overflow_column(inner, source, out, err);
}

const stored_column *const *column_sources(const column *c, size_t *count) {
    c = overflow_unwrap(c);
    *count = 0;
    if (c->ops->destroy != destroy_column) return NULL;
    const projection *p = &((const file_column *)c)->projection;
    *count = p->sources.count;
    return p->sources.at;
}

const stored_column *column_as_stored(const column *c) {
    c = overflow_unwrap(c);
    return c->ops->destroy == destroy_column ? ((const file_column *)c)->only : NULL;
}

/* ---- JSON in other forms ---- */

/* The field as it is stored, and the file that holds it; or NULL. */
static const field *find_stored(const fragment *f, int32_t id, const data_file **file) {
    for (*file = f->files; *file < f->files + f->file_count; ++*file) {
        const stored_field *s = data_file_find(*file, id);
        if (s) return s->field;
    }
    return NULL;
}

upw_status fragment_leaf_bytes(fragment *f, int32_t id, uint64_t *out, upw_error *err) {
    *out = 0;
    for (data_file *file = f->files; file < f->files + f->file_count; file++) {
        stored_field *s = data_file_find(file, id);
        const stored_column *c;
        if (!s || !s->holds_values) continue;
        TRY(data_file_column(file, s, &c, err));
        *out = c->stored_bytes;
    }
    return UPW_OK;
}

uint64_t fragment_plain_bytes(const fragment *f) {
    uint64_t size = 0;
    for (const data_file *file = f->files; file < f->files + f->file_count; file++)
        size += MAX(file->plain_bytes, file->container.whole->bytes.size);
    return size;
}

bool fragment_is_uncompressed(const fragment *f) {
    for (const data_file *file = f->files; file < f->files + f->file_count; file++)
        if (file->container.sealed && !file->plain_bytes) return true;
    return false;
}

upw_status fragment_list_pages(fragment *f, const field *wanted, blob_ranges *list,
                               upw_error *err) {
    for (data_file *file = f->files; file < f->files + f->file_count; file++) {
        stored_field *top = data_file_find(file, wanted->id);
        for (stored_field *s = top; top && s <= top + top->descendants; s++) {
            const stored_column *c;
            if (!s->holds_values || s->id == NO_FIELD_ID) continue;
            TRY(data_file_column(file, s, &c, err));
            TRY(stored_column_list_pages(c, list, err));
        }
    }
    return UPW_OK;
}

bool fragment_has_unchecked_json(const fragment *f, const field *wanted) {
    const data_file *file;
    if (field_is_jsonb(wanted))
        return find_stored(f, wanted->id, &file) && file->container.sealed && !file->has_sound_json;
    for (size_t i = 0; i < wanted->child_count; i++)
        if (fragment_has_unchecked_json(f, &wanted->children[i])) return true;
    return false;
}

/* Gives each JSON field the type that it is stored in, and says whether any had another. */
static bool take_stored_json_types(const fragment *f, field *wanted) {
    const data_file *file;
    const field *stored = field_is_json(wanted) ? find_stored(f, wanted->id, &file) : NULL;
    bool changed = stored && field_is_json(stored) && stored->type != wanted->type;
    if (changed) wanted->type = stored->type;
    for (size_t i = 0; i < wanted->child_count; i++)
        changed |= take_stored_json_types(f, &wanted->children[i]);
    return changed;
}

/* Say that a row was flushed while its JSON column was text, and the table has since been upgraded
 * to JSONB. The row is converted as it is read. It must give the same bytes as the upgrade does, or
 * comparing the two would suggest that someone had written it. */
upw_status fragment_column(fragment *f, const field *wanted, column **out, upw_error *err) {
    if (!field_holds_json(wanted)) return open_column(f, wanted, out, err);
    field *stored;
    column *inner;
    upw_status rc;
    TRY(NEW(stored, 1, err));
    CHECK(field_copy(wanted, stored, err));
    if (take_stored_json_types(f, stored) || fragment_has_unchecked_json(f, wanted)) {
        CHECK(open_column(f, stored, &inner, err));
        return column_cast(inner, stored, wanted, out, err);
    }
    rc = open_column(f, wanted, out, err);
done:
    field_free(stored);
    mem_free(stored);
    return rc;
}
