#include "commit/new_fragments.h"

#include "base/interrupt.h"
#include "commit/column_files.h"
#include "lance/file/writer.h"
#include "segment/key_index.h"

enum { COPY_BYTES = 4 << 20, MAX_COPY_ROWS = 16384, VECTOR_INDEX_FACTOR = 16 };

bool has_vector_index(const catalog *c) {
    for (size_t i = 0; i < c->indexes.count; i++)
        if (c->indexes.at[i].type == UPW_INDEX_VECTOR) return true;
    return false;
}

/* A column whose pages cannot be read counts for nothing here. Copying it will report that. */
static uint64_t indexed_vector_bytes(const catalog *c, const view *v) {
    uint64_t total = 0, size;
    for (size_t i = 0; i < c->indexes.count && v->segment->kind == SEGMENT_BASE; i++)
        if (c->indexes.at[i].type == UPW_INDEX_VECTOR &&
            fragment_leaf_bytes(v->segment->data, c->indexes.at[i].field_id, &size, NULL) == UPW_OK)
            total += size;
    return MIN(total, view_bytes(v));
}

/* How many rows fit the limit, if the view's take so many bytes. */
static uint64_t rows_that_fit(const view *v, uint64_t size) {
    return MAX_FRAGMENT_BYTES / (size / MAX(v->rows, 1) + 1) + 1;
}

/* One large vector index is several times quicker to search than many small ones, so indexed
 * vectors have a higher limit. The other columns keep the usual one, which any text index of theirs
 * needs. */
uint64_t fragment_row_limit(const catalog *c, const view *v) {
    uint64_t usual = MIN(MAX_FRAGMENT_ROWS, rows_that_fit(v, view_bytes(v)));
    uint64_t vectors = indexed_vector_bytes(c, v);
    return vectors ? MIN(VECTOR_INDEX_FACTOR * usual, rows_that_fit(v, view_bytes(v) - vectors))
                   : usual;
}

static upw_status add_fragment(new_fragments *to, const catalog *c, new_fragment **out,
                               upw_error *err) {
    if (!to->catalog) to->catalog = catalog_ref(c);
    ASSERT(to->catalog->version == c->version);
    TRY(VEC_PUSH(to->list, (new_fragment){0}, err));
    *out = &to->list.at[to->list.count - 1];
    return UPW_OK;
}

static upw_status add_origin(new_fragment *f, const view *from, const row_set *dropped,
                             upw_error *err) {
    TRY(VEC_RESERVE(f->origins, 1, err));
    f->origins.at[f->origins.count++] = (row_origin){view_copy(from), row_set_ref(dropped)};
    f->rows += from->rows - row_set_count(dropped);
    return UPW_OK;
}

/* The file is in data/ already, or is about to be. */
static upw_status add_others_file(new_fragment *f, const data_file_ref *file, upw_error *err) {
    TRY(VEC_RESERVE(f->files, 1, err));
    TRY(data_file_ref_copy(file, &f->files.at[0], err));
    f->files.count = 1;
    f->keeps_first_file = true;
    return UPW_OK;
}

/* ---- Copying rows ---- */

typedef struct copier {
    file_writer *writer;
    const size_t *positions; /* NULL for every column. */
    size_t position_count;
    uint32_t *kept; /* Room for one run. */
} copier;

static upw_status gather_columns(const copier *to, const view *v, size_t rows, array **out,
                                 upw_error *err) {
    array *batch;
    TRY(array_new_struct(to->position_count, rows, &batch, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < to->position_count && rc == UPW_OK; i++) {
        column *stored;
        rc = view_column(v, to->positions[i], &stored, err);
        if (rc == UPW_OK) rc = column_gather(stored, to->kept, rows, &batch->children[i], err);
    }
    return array_conclude(batch, rc, out);
}

/* Copies the kept rows from `start`, at most `*count` of them, and sets that to how many it has
 * passed. Rows that are all kept come in place, so a page of nulls is never spelt out. */
static upw_status copy_run(const copier *to, const row_origin *origin, uint32_t start,
                           uint32_t *count, upw_error *err) {
    TRY(interrupt_check(err));
    size_t kept = 0;
    for (uint32_t row = start; row < start + *count; row++)
        if (!row_set_has(origin->dropped, row)) to->kept[kept++] = row;
    if (!kept) return UPW_OK;
    array *rows;
    column *batches;
    TRY(view_batches(&origin->from, &batches, err));
    if (to->positions) {
        TRY(gather_columns(to, &origin->from, kept, &rows, err));
    } else if (kept < *count) {
        TRY(column_gather(batches, to->kept, kept, &rows, err));
    } else {
        TRY(column_read(batches, start, *count, &rows, err));
        *count = (uint32_t)rows->length;
    }
    upw_status rc = file_writer_append(to->writer, rows, err);
    array_unref(rows);
    return rc;
}

static upw_status copy_origin(const copier *to, const row_origin *origin, upw_error *err) {
    const view *v = &origin->from;
    if (row_set_count(origin->dropped) == v->rows) return UPW_OK;
    uint32_t step = (uint32_t)MIN(MAX_COPY_ROWS, COPY_BYTES / view_row_bytes(v) + 1);
    for (uint32_t start = 0, count; start < v->rows; start += count) {
        count = MIN(step, v->rows - start);
        TRY(copy_run(to, origin, start, &count, err));
    }
    return UPW_OK;
}

static upw_status write_file(resources *res, new_fragment *f, const catalog *c,
                             const schema *columns, copier to, upw_error *err) {
    store_path path = data_file_path(res->env, "");
    upw_status rc;
    CHECK(VEC_RESERVE(f->files, 1, err));
    CHECK(ALLOC(to.kept, MAX_COPY_ROWS, err));
    CHECK(file_writer_begin(res->store, path.text, columns, c->manifest->file_version, &to.writer,
                            err));
    file_writer_compress(to.writer);
    for (size_t i = 0; i < f->origins.count; i++) CHECK(copy_origin(&to, &f->origins.at[i], err));
    rc = file_writer_finish(to.writer, PUT_SYNC, &f->files.at[f->files.count], err);
    to.writer = NULL;
    if (rc == UPW_OK)
        f->files.count++;
    else
        remove_uncommitted(res, path.text);
done:
    file_writer_abort(to.writer);
    mem_free(to.kept);
    return rc;
}

upw_status new_fragments_copy(new_fragments *to, const catalog *c, const row_origin *origins,
                              size_t count, upw_error *err) {
    if (!count) return UPW_OK;
    new_fragment *f;
    TRY(add_fragment(to, c, &f, err));
    for (size_t i = 0; i < count; i++)
        TRY(add_origin(f, &origins[i].from, origins[i].dropped, err));
    return f->rows ? write_file(to->res, f, c, c->schema, (copier){0}, err) : UPW_OK;
}

upw_status new_fragment_copy_columns(resources *res, new_fragment *f, const catalog *c,
                                     const size_t *positions, size_t count, upw_error *err) {
    field *chosen;
    schema *columns = NULL;
    TRY(ALLOC(chosen, count, err));
    for (size_t i = 0; i < count; i++) chosen[i] = *catalog_column(c, positions[i]);
    upw_status rc = schema_for_column_file(chosen, count, &columns, err);
    if (rc == UPW_OK) rc = write_file(res, f, c, columns, (copier){NULL, positions, count}, err);
    schema_unref(columns);
    mem_free(chosen);
    return rc;
}

/* ---- Files that exist already ---- */

upw_status new_fragments_link(new_fragments *to, const catalog *c, const view *sstable,
                              upw_error *err) {
    const segment *from = sstable->segment;
    new_fragment *f;
    TRY(add_fragment(to, c, &f, err));
    TRY(add_origin(f, sstable, NULL, err));
    f->is_sstable = true;
    f->deleted = row_set_ref(sstable->dead);
    /* It keeps its name, which its sidecars go by. A rival compactor may link and commit the same
     * name, so it is not ours to remove if this commit fails. */
    TRY(add_others_file(f, &from->files[0], err));
    store_path link = data_path_of("", &from->files[0]);
    upw_status rc = store_copy(from->store, data_path_of(from->root.text, &from->files[0]).text,
                               link.text, PUT_SYNC, err);
    return rc == UPW_EXISTS ? store_sync(from->store, &(const char *){link.text}, 1, err) : rc;
}

upw_status new_fragments_add_stream(new_fragments *to, const fragment_stream *s, upw_error *err) {
    for (size_t i = 0; i < s->fragments.count; i++) {
        const streamed_fragment *from = &s->fragments.at[i];
        new_fragment *f;
        TRY(add_fragment(to, s->catalog, &f, err));
        TRY(add_others_file(f, &from->file, err));
        f->rows = from->rows;
        f->deleted = row_set_ref(from->deleted);
    }
    return UPW_OK;
}

/* ---- Indexes ---- */

static bool declares_further_index(const catalog *before, const catalog *after) {
    const index_defs *defs = &after->indexes;
    for (const index_def *def = defs->at; def < END_OF(defs->at, defs->count); def++) {
        const index_def *old = index_defs_named(&before->indexes, def->name);
        if (!old || old->type != def->type || old->field_id != def->field_id ||
            old->fingerprint != def->fingerprint)
            return true;
    }
    return false;
}

bool new_fragments_lack_indexes(const new_fragments *all, const catalog *c) {
    bool further = all->indexed_for && declares_further_index(all->indexed_for, c);
    for (size_t i = 0; i < all->list.count; i++)
        if (new_fragment_has_rows(&all->list.at[i]) && (further || !all->list.at[i].view.segment))
            return true;
    return false;
}

static upw_status inherit_indexes(new_fragment *f, const catalog *c, upw_error *err) {
    const view *sstable = &f->origins.at[0].from;
    if (c->key_count) TRY(key_index_pass_on(sstable, &f->view, c, err));
    TRY(indexes_load(c, sstable, err));
    return indexes_store(c, &f->view, err);
}

/* The first time, it builds on the origins' indexes. Later it finds the sidecars from then, and
 * builds only those for new indexes and changed columns. */
static upw_status index_fragment(const new_fragments *all, new_fragment *f, const catalog *c,
                                 upw_error *err) {
    bool is_first = !all->indexed_for, takes_over = is_first && f->is_sstable;
    fragment_info info = {0, f->rows, f->files.at, f->files.count};
    index_set *shared = takes_over ? f->origins.at[0].from.segment->indexes : NULL;
    TRY(f->view.segment ? view_bind_files(&f->view, c->schema, err)
                        : base_view_open(all->res, c, &info, shared, &f->view, err));
    if (takes_over) return inherit_indexes(f, c, err);
    const key_index *built;
    if (c->key_count) TRY(key_index_of(&f->view, c, NULL, &built, err));
    build_control control = {all->res->options.threads};
    return indexes_derive(c, &f->view, f->origins.at, is_first ? f->origins.count : 0, &control,
                          err);
}

upw_status new_fragments_index(new_fragments *all, const catalog *c, upw_error *err) {
    for (size_t i = 0; i < all->list.count; i++)
        if (new_fragment_has_rows(&all->list.at[i]))
            TRY(index_fragment(all, &all->list.at[i], c, err));
    catalog_unref(all->indexed_for);
    all->indexed_for = catalog_ref(c);
    return UPW_OK;
}

static void fragment_free(const resources *res, new_fragment *f, bool may_be_published) {
    for (size_t i = 0; i < f->files.count; i++) {
        bool stays =
            (may_be_published && new_fragment_has_rows(f)) || (i == 0 && f->keeps_first_file);
        if (!stays) remove_uncommitted(res, data_path_of("", &f->files.at[i]).text);
        data_file_ref_free(&f->files.at[i]);
    }
    for (size_t i = 0; i < f->origins.count; i++) {
        view_free(&f->origins.at[i].from);
        row_set_unref(f->origins.at[i].dropped);
    }
    view_free(&f->view);
    row_set_unref(f->deleted);
    mem_free(f->files.at);
    mem_free(f->origins.at);
}

void new_fragments_clear(new_fragments *all, bool may_be_published) {
    for (size_t i = 0; i < all->list.count; i++)
        fragment_free(all->res, &all->list.at[i], may_be_published);
    mem_free(all->list.at);
    catalog_unref(all->catalog);
    catalog_unref(all->indexed_for);
    *all = (new_fragments){all->res};
}
