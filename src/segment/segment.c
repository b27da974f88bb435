#include "segment/segment.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "lance/deletions.h"
#include "segment/chunks.h"
#include "segment/index_set.h"
#include "segment/key_index.h"
#include "segment/memtable_keys.h"

struct binding {
    refcount refs;
    const schema *read;
    chunks *chunks;              /* NULL for files. */
    _Atomic(column *) columns[]; /* One for each column, and then one for whole batches. */
};

static upw_status segment_new(const resources *res, segment_kind kind, uint64_t number,
                              segment **out, upw_error *err) {
    TRY(NEW(*out, 1, err));
    refs_init(&(*out)->refs);
    mutex_init(&(*out)->key_lock);
    (*out)->kind = kind;
    (*out)->number = number;
    if (!res) return UPW_OK;
    (*out)->store = store_ref(res->store);
    (*out)->budget = budget_ref(res->memory.budget);
    (*out)->may_write = !res->options.read_only;
    return UPW_OK;
}

upw_status segment_of_files(const resources *res, segment_kind kind, uint64_t number,
                            const char *root, const fragment_info *files, index_set *indexes,
                            segment **out, upw_error *err) {
    segment *s;
    TRY(segment_new(res, kind, number, &s, err));
    upw_status rc;
    s->root = store_join("", "%s", root);
    s->rows = (uint32_t)files->physical_rows;
    if (!(s->indexes = index_set_ref(indexes))) CHECK(index_set_new(&s->indexes, err));
    CHECK(NEW(s->files, files->file_count, err));
    for (s->file_count = 0; s->file_count < files->file_count; s->file_count++) {
        CHECK(data_file_ref_copy(&files->files[s->file_count], &s->files[s->file_count], err));
        s->file_bytes += s->files[s->file_count].size;
    }
    CHECK(fragment_open(res->store, store_join(root, "data").text, s->files, s->file_count, s->rows,
                        res->memory.cache, &s->data, err));
    s->plain_bytes = fragment_plain_bytes(s->data);
    *out = s;
    s = NULL;
done:
    segment_unref(s);
    return rc;
}

upw_status segment_of_memtable(const resources *res, uint64_t generation, segment **out,
                               upw_error *err) {
    segment *s;
    TRY(segment_new(res, SEGMENT_MEMTABLE, generation, &s, err));
    upw_status rc = index_set_new(&s->indexes, err);
    if (rc == UPW_OK) rc = memtable_keys_new(&s->keys, err);
    if (rc == UPW_OK)
        *out = s;
    else
        segment_unref(s);
    return rc;
}

segment *segment_ref(segment *s) {
    if (s) refs_add(&s->refs);
    return s;
}

void segment_unref(segment *s) {
    if (!s || !refs_drop(&s->refs)) return;
    index_set_unref(s->indexes);
    key_index_free(atomic_load(&s->key_index));
    memtable_keys_free(s->keys);
    mem_free(s->receipt.entries.at);
    fragment_unref(s->data);
    manifest_unref(s->dataset);
    blob_unref(s->kill_list);
    for (size_t i = 0; i < s->file_count; i++) data_file_ref_free(&s->files[i]);
    mem_free(s->files);
    store_unref(s->store);
    budget_unref(s->budget);
    mem_free(s);
}

const data_file_ref *segment_file_of(const segment *s, const field *f) {
    for (size_t i = 0; f->id >= 0 && i < s->file_count; i++)
        for (size_t j = 0; j < s->files[i].field_count; j++)
            if (s->files[i].field_ids[j] == f->id) return &s->files[i];
    for (size_t i = 0; i < f->child_count; i++) {
        const data_file_ref *file = segment_file_of(s, &f->children[i]);
        if (file) return file;
    }
    return NULL;
}

bool segment_sidecar(const segment *s, const char *kind, const field *stored, uint64_t fingerprint,
                     sidecar_name *out) {
    const data_file_ref *file = segment_file_of(s, stored);
    if (!file) return false;
    uint64_t owner = sidecar_owner(file->path);
    uint64_t facts[] = {owner, s->rows, (uint64_t)stored->id, fingerprint};
    out->identity = hash_bytes(facts, sizeof facts, hash_bytes(kind, strlen(kind), 0)) | 1;
    if (s->kind == SEGMENT_BASE)
        out->path = store_join(SIDECAR_DIRECTORY, "%016" PRIx64 ".%s-%016" PRIx64, owner, kind,
                               out->identity);
    else
        out->path = store_join(s->root.text, "upwell.%s-%016" PRIx64, kind, out->identity);
    return true;
}

store_path data_file_path(env *e, const char *root) {
    uint64_t high = e->random(e), low = e->random(e);
    return store_join(root, "data/upw-%016" PRIx64 "%016" PRIx64 ".lance", high, low);
}

static void binding_unref(binding *b) {
    if (!b || !refs_drop(&b->refs)) return;
    for (size_t i = 0; i <= b->read->root.child_count; i++)
        column_free(atomic_load_explicit(&b->columns[i], memory_order_relaxed));
    chunks_unref(b->chunks);
    schema_unref(b->read);
    mem_free(b);
}

static upw_status bind(view *v, const schema *read, chunks *rows, upw_error *err) {
    binding *b = mem_zalloc(1, sizeof *b + (read->root.child_count + 1) * sizeof(column *));
    if (!b) return FAIL_MEMORY(err);
    refs_init(&b->refs);
    b->read = schema_ref(read);
    b->chunks = chunks_ref(rows);
    binding_unref(v->binding);
    v->binding = b;
    v->rows = rows ? rows->rows : v->segment->rows;
    return UPW_OK;
}

upw_status view_bind_files(view *v, const schema *read, upw_error *err) {
    return bind(v, read, NULL, err);
}

upw_status view_bind_chunks(view *v, chunks *rows, upw_error *err) {
    return bind(v, rows->schema, rows, err);
}

typedef struct files_opening {
    const resources *res;
    segment_kind kind;
    uint64_t number;
    const char *root;
    const fragment_info *files;
    index_set *indexes;
    view *out;
} files_opening;

static upw_status open_data_or_deletions(void *context, size_t index, unsigned thread,
                                         upw_error *err) {
    (void)thread;
    const files_opening *o = context;
    if (index) return read_deletions(o->res->store, o->root, o->files, &o->out->deleted, err);
    return segment_of_files(o->res, o->kind, o->number, o->root, o->files, o->indexes,
                            &o->out->segment, err);
}

upw_status view_open_files(const resources *res, segment_kind kind, uint64_t number,
                           const char *root, const fragment_info *files, index_set *indexes,
                           view *out, upw_error *err) {
    *out = (view){0};
    if (kind == SEGMENT_BASE) out->deletion_file = files->deletions;
    upw_status rc =
        parallel_for(store_concurrency(res->store), files->deletions.kind == DELETIONS_NONE ? 1 : 2,
                     open_data_or_deletions,
                     &(files_opening){res, kind, number, root, files, indexes, out}, err);
    if (rc == UPW_OK) rc = view_forget_kills(out, err);
    if (rc != UPW_OK) view_free(out);
    return rc;
}

upw_status base_view_open(const resources *res, const catalog *c, const fragment_info *f,
                          index_set *indexes, view *out, upw_error *err) {
    *out = (view){0};
    TRY(segment_of_files(res, SEGMENT_BASE, f->id, "", f, indexes, &out->segment, err));
    upw_status rc = view_bind_files(out, c->schema, err);
    if (rc != UPW_OK) view_free(out);
    return rc;
}

upw_status read_deletions(store *st, const char *root, const fragment_info *f, row_set **out,
                          upw_error *err) {
    *out = NULL;
    if (f->deletions.kind == DELETIONS_NONE) return UPW_OK;
    uint64_t *words;
    TRY(NEW(words, bit_words(f->physical_rows), err));
    upw_status rc = deletions_read(st, root, f, words, err);
    if (rc == UPW_OK) rc = row_set_of_words(words, f->physical_rows, out, err);
    mem_free(words);
    return rc;
}

upw_status write_deletions(store *st, env *e, const char *root, uint64_t read_version,
                           const row_set *deleted, fragment_info *f, upw_error *err) {
    uint64_t *words;
    TRY(row_set_flatten(deleted, f->physical_rows, &words, err));
    upw_status rc = deletions_write(st, e, root, f->id, read_version, words, f->physical_rows,
                                    PUT_SYNC, &f->deletions, err);
    mem_free(words);
    return rc;
}

chunks *view_chunks(const view *v) {
    return v->binding->chunks;
}

const schema *view_schema(const view *v) {
    return v->binding->read;
}

upw_status view_column(const view *v, size_t position, column **out, upw_error *err) {
    binding *b = v->binding;
    if (LIKELY(*out = atomic_load_explicit(&b->columns[position], memory_order_acquire)))
        return UPW_OK;
    const field *root = &b->read->root;
    bool all = position == root->child_count;
    column *opened, *other = NULL;
    if (b->chunks)
        TRY(chunks_column(b->chunks, all ? ALL_COLUMNS : (ptrdiff_t)position, &opened, err));
    else
        TRY(fragment_column(v->segment->data, all ? root : &root->children[position], &opened,
                            err));
    if (!atomic_compare_exchange_strong(&b->columns[position], &other, opened)) {
        column_free(opened);
        opened = other;
    }
    *out = opened;
    return UPW_OK;
}

upw_status view_batches(const view *v, column **out, upw_error *err) {
    return view_column(v, v->binding->read->root.child_count, out, err);
}

upw_status view_key_columns(const view *v, const catalog *c, column **out, upw_error *err) {
    for (size_t i = 0; i < c->key_count; i++) TRY(view_column(v, c->key[i], &out[i], err));
    return UPW_OK;
}

row_mask view_mask(const view *v) {
    if (!row_set_count(v->dead)) return (row_mask){.rows = v->rows};
    return (row_mask){.rows = v->rows,
                      .dead = v->dead->pages,
                      .dead_count = v->dead->count,
                      .dead_stamp = v->dead->change_id};
}

uint64_t view_bytes(const view *v) {
    enum { KEY_INDEX_BYTES_PER_ROW = 32 };
    const chunks *rows = view_chunks(v);
    return rows ? rows->bytes + (uint64_t)rows->rows * KEY_INDEX_BYTES_PER_ROW
                : v->segment->plain_bytes;
}

uint64_t view_row_bytes(const view *v) {
    uint64_t stored = view_bytes(v) / MAX(v->rows, 1);
    uint64_t fixed = field_fixed_bytes(&view_schema(v)->root);
    return MAX(stored, fixed) + 1;
}

uint32_t view_own_rows(const view *v) {
    if (view_is_outside(v)) return 0;
    if (!v->outside || !v->deleted)
        return v->rows - row_set_count(v->outside) - row_set_count(v->deleted);
    uint32_t others = 0;
    for (size_t w = 0; w < bit_words(v->rows); w++)
        others += (uint32_t)__builtin_popcountll(row_set_word(v->outside, w) |
                                                 row_set_word(v->deleted, w));
    return v->rows - others;
}

upw_status view_forget_kills(view *v, upw_error *err) {
    row_set_unref(v->dead);
    v->dead = row_set_ref(v->deleted);
    TRY(row_set_unite(&v->dead, v->repeated, v->rows, err));
    return row_set_unite(&v->dead, v->tombstones, v->rows, err);
}

view view_copy(const view *v) {
    segment_ref(v->segment);
    if (v->binding) refs_add(&v->binding->refs);
    row_set_ref(v->dead);
    row_set_ref(v->deleted);
    row_set_ref(v->tombstones);
    row_set_ref(v->outside);
    row_set_ref(v->repeated);
    return *v;
}

void view_free(view *v) {
    binding_unref(v->binding);
    segment_unref(v->segment);
    row_set_unref(v->dead);
    row_set_unref(v->deleted);
    row_set_unref(v->tombstones);
    row_set_unref(v->outside);
    row_set_unref(v->repeated);
    *v = (view){0};
}
