/* Saying what is lost. An unreadable row is no loss if a later row has its key. If none has, the
 * newest earlier row of that key takes its place. Keys are compared by 64-bit hashes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "arrow/ipc_write.h"
#include "arrow/value.h"
#include "base/hash.h"
#include "catalog/tombstones.h"
#include "repair/run.h"

enum { MAX_LISTED_KEYS = 1000 };

upw_status run_add_source(repair_run *r, source **out, upw_error *err) {
    TRY(VEC_RESERVE(r->sources, 1, err));
    TRY(NEW(*out, 1, err));
    (*out)->catalog = r->catalog;
    r->sources.at[r->sources.count++] = *out;
    return UPW_OK;
}

/* ---- What becomes of a row's key ---- */

typedef struct fate {
    uint64_t hash;
    uint32_t source, row;
    bool superseded, older_returns;
} fate;

typedef struct tracer {
    repair_run *run;
    VEC(fate) fates;
    uint32_t source;     /* The one being read. */
    const row_set *only; /* Of its rows, those to be traced; NULL for all. */
} tracer;

static upw_status add_fates(void *context, source *s, const piece *p, upw_error *err) {
    tracer *t = context;
    for (uint32_t row = 0; row < p->count; row++) {
        fate f = {.source = t->source, .row = p->first + row};
        if ((!t->only || row_set_has(t->only, f.row)) &&
            piece_key_hash(s->catalog, p, row, &f.hash))
            TRY(VEC_PUSH(t->fates, f, err));
    }
    return UPW_OK;
}

static upw_status tracer_add(tracer *t, size_t which, const row_set *only, upw_error *err) {
    t->source = (uint32_t)which;
    t->only = only;
    return source_each_piece(t->run->sources.at[which], READ_KEYS, only, add_fates, t, err);
}

static int compare_fates(const void *left, const void *right) {
    const fate *a = left, *b = right;
    if (a->hash != b->hash) return a->hash > b->hash ? 1 : -1;
    if (a->source != b->source) return a->source > b->source ? 1 : -1;
    return (a->row > b->row) - (a->row < b->row);
}

/* The first fate that is not before `here`. */
static size_t find_fate(const tracer *t, const fate *here) {
    size_t low = 0;
    for (size_t high = t->fates.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_fates(&t->fates.at[middle], here) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Rows come from old to new, so the last word on `older_returns` is the newest. Only lost rows need
 * it, and they are traced with `only`. */
static upw_status meet_rows(void *context, source *s, const piece *p, upw_error *err) {
    (void)err;
    tracer *t = context;
    for (uint32_t row = 0; row < p->count; row++) {
        fate here = {.source = t->source, .row = p->first + row};
        if (!piece_key_hash(s->catalog, p, row, &here.hash)) continue;
        size_t at = find_fate(t, &here);
        for (size_t i = at; !s->unverified && i-- > 0 && t->fates.at[i].hash == here.hash;) {
            if (t->fates.at[i].superseded) break;
            t->fates.at[i].superseded = true;
        }
        if (row_set_has(s->deleted, here.row) || row_set_has(s->lost, here.row)) continue;
        for (; t->only && at < t->fates.count && t->fates.at[at].hash == here.hash; at++)
            t->fates.at[at].older_returns = !piece_is_tombstone(p, row);
    }
    return UPW_OK;
}

static upw_status tracer_run(tracer *t, size_t first, size_t end, upw_error *err) {
    if (!t->fates.count) return UPW_OK;
    qsort(t->fates.at, t->fates.count, sizeof *t->fates.at, compare_fates);
    for (t->source = (uint32_t)first; t->source < end; t->source++)
        TRY(source_each_piece(t->run->sources.at[t->source], READ_KEYS, NULL, meet_rows, t, err));
    return UPW_OK;
}

/* The source's traced rows that are superseded, and of the rest those whose older row returns. */
static upw_status tracer_sets(const tracer *t, size_t which, row_set **superseded,
                              row_set **returning, upw_error *err) {
    uint32_t rows = t->run->sources.at[which]->rows;
    TRY(row_set_edit(superseded, rows, err));
    if (returning) TRY(row_set_edit(returning, rows, err));
    for (size_t i = 0; i < t->fates.count; i++) {
        const fate *f = &t->fates.at[i];
        if (f->source != which) continue;
        if (f->superseded)
            row_set_add(*superseded, f->row);
        else if (returning && f->older_returns)
            row_set_add(*returning, f->row);
    }
    return UPW_OK;
}

upw_status find_superseded(repair_run *r, size_t which, size_t first, size_t end, row_set **out,
                           upw_error *err) {
    tracer t = {r};
    upw_status rc = tracer_add(&t, which, NULL, err);
    if (rc == UPW_OK) rc = tracer_run(&t, first, end, err);
    if (rc == UPW_OK) rc = tracer_sets(&t, which, out, NULL, err);
    mem_free(t.fates.at);
    return rc;
}

/* ---- Listing the lost rows ---- */

typedef struct lister {
    finding *finding;
    row_set *superseded, *returning;
    uint64_t listed, keyless;
    schema *schema; /* Of the file of lost rows. */
    upload *file;
    ipc_output output;
} lister;

static json_t *json_of_bytes(slice value) {
    char *hex = mem_alloc(value.size + 1, 2);
    for (size_t i = 0; hex && i < value.size; i++) snprintf(hex + 2 * i, 3, "%02x", value.data[i]);
    json_t *text = hex ? json_stringn(hex, 2 * value.size) : NULL;
    mem_free(hex);
    return text;
}

static json_t *json_of_cell(const field *f, const array *a, size_t row) {
    upw_value value = value_at(a, row);
    if (type_is_signed(f->type) || (type_is_unsigned(f->type) && value.as.uinteger <= INT64_MAX))
        return json_integer(value.as.integer);
    if (value.kind == UPW_BYTES) return json_of_bytes(value_bytes(&value));
    value_text room;
    slice text = value_format(f, a, row, &room);
    /* Jansson's readers refuse a NUL unless they are told otherwise. */
    json_t *plain =
        memchr(text.data, 0, text.size) ? NULL : json_stringn((const char *)text.data, text.size);
    return plain ? plain : json_of_bytes(text);
}

static upw_status list_key(lister *l, const catalog *c, const array *rows, uint32_t row,
                           bool older_returns, upw_error *err) {
    json_t *key = json_object();
    bool made = key != NULL;
    for (size_t i = 0; made && i < c->key_count; i++) {
        const field *f = catalog_column(c, c->key[i]);
        made = !json_object_set_new(key, f->name, json_of_cell(f, rows->children[c->key[i]], row));
    }
    json_t *entry = json_pack("{so sb}", "key", key, "older_row_returns", older_returns);
    return !json_array_append_new(l->finding->keys, entry) && made ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status drain(lister *l, upw_error *err) {
    const slice *parts;
    size_t count;
    TRY(ipc_output_slices(&l->output, &parts, &count, err));
    TRY(l->file->write(l->file, parts, count, err));
    ipc_output_clear(&l->output);
    return UPW_OK;
}

static upw_status write_rows(lister *l, const piece *p, const uint32_t *rows, size_t count,
                             builder *returns, upw_error *err) {
    const field *columns = l->schema->root.children;
    size_t own = p->rows->child_count;
    array *batch;
    TRY(array_new_struct(own + 2, count, &batch, err));
    upw_status rc;
    for (size_t i = 0; i <= own; i++)
        CHECK(array_take(&columns[i], i < own ? p->rows->children[i] : p->tombstones, rows, count,
                         &batch->children[i], err));
    CHECK(builder_finish(returns, &batch->children[own + 1], err));
    CHECK(ipc_write_batch(&l->output, l->schema, batch, err));
    rc = drain(l, err);
done:
    array_unref(batch);
    return rc;
}

static upw_status list_rows(void *context, source *s, const piece *p, upw_error *err) {
    lister *l = context;
    uint32_t rows[PIECE_ROWS];
    size_t count = 0;
    builder returns;
    TRY(builder_init(&returns, &l->schema->root.children[p->rows->child_count + 1], err));
    upw_status rc = UPW_OK;
    for (uint32_t row = 0; row < p->count; row++) {
        uint64_t hash;
        if (!row_set_has(s->lost, p->first + row) || row_set_has(l->superseded, p->first + row))
            continue;
        rows[count++] = row;
        if (!piece_key_hash(s->catalog, p, row, &hash)) {
            l->keyless++;
            CHECK(builder_append_nulls(&returns, 1, err));
            continue;
        }
        bool older_returns = row_set_has(l->returning, p->first + row);
        CHECK(builder_append_bool(&returns, older_returns, err));
        if (l->listed++ < MAX_LISTED_KEYS)
            CHECK(list_key(l, s->catalog, p->rows, row, older_returns, err));
    }
    if (count) rc = write_rows(l, p, rows, count, &returns, err);
done:
    builder_free(&returns);
    return rc;
}

static void loosen(field *f) {
    f->dictionary_index = TYPE_NULL;
    for (size_t i = 0; i < f->child_count; i++) loosen(&f->children[i]);
}

static upw_status lost_rows_schema(const catalog *c, schema **out, upw_error *err) {
    static const char *const added[] = {"_deletion", "_older_row_returns"};
    TRY(schema_copy(c->schema, out, err));
    field *root = &(*out)->root;
    loosen(root);
    for (size_t i = 0; i < root->child_count; i++) root->children[i].nullable = true;
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        field flag;
        TRY(field_init(&flag, added[i], TYPE_BOOL, true, err));
        TRY(field_add_child(root, &flag, err));
    }
    return UPW_OK;
}

static upw_status begin_listing(repair_run *r, lister *l, upw_error *err) {
    finding *f = l->finding;
    if (!(f->keys = json_array())) return FAIL_MEMORY(err);
    f->rows_file = store_join(r->directory.text, "lost-%016" PRIx64 ".arrow",
                              hash_bytes(f->path.text, strlen(f->path.text), 0));
    TRY(lost_rows_schema(r->catalog, &l->schema, err));
    TRY(store_begin(r->store, f->rows_file.text, &l->file, err));
    return ipc_write_schema(&l->output, l->schema, 0, err);
}

static upw_status end_listing(lister *l, upw_error *err) {
    TRY(ipc_write_end(&l->output, err));
    TRY(drain(l, err));
    upload *file = l->file;
    l->file = NULL;
    return file->complete(file, PUT_SYNC, err);
}

static void lister_free(lister *l) {
    if (l->file) l->file->abort(l->file);
    ipc_output_free(&l->output);
    schema_unref(l->schema);
    row_set_unref(l->superseded);
    row_set_unref(l->returning);
}

static upw_status account_for(const tracer *t, size_t which, upw_error *err) {
    source *s = t->run->sources.at[which];
    finding *f = s->finding;
    lister l = {f};
    upw_status rc;
    CHECK(tracer_sets(t, which, &l.superseded, &l.returning, err));
    uint32_t lost = s->lost->count - l.superseded->count;
    if (f->lost_rows != UNKNOWN_ROWS) f->lost_rows = lost;
    if (!lost) goto done;
    CHECK(begin_listing(t->run, &l, err));
    CHECK(source_each_piece(s, READ_ALL, s->lost, list_rows, &l, err));
    CHECK(end_listing(&l, err));
    f->lossy = true;
    f->old_rows_may_return |=
        l.returning->count || (l.keyless && s->fresh && s->catalog->key_count);
done:
    lister_free(&l);
    return rc;
}

static upw_status list_live_row(lister *l, const snapshot *s, key_row at, upw_error *err) {
    column *stored;
    array *row = NULL, *no = NULL, *flagged = NULL, *whole = NULL;
    upw_status rc;
    CHECK(view_batches(&s->views.at[at.view], &stored, err));
    CHECK(column_gather(stored, &at.row, 1, &row, err));
    if (l->listed++ < MAX_LISTED_KEYS) CHECK(list_key(l, s->catalog, row, 0, false, err));
    /* Both added columns are false. */
    CHECK(tombstones_of(NULL, 1, &no, err));
    CHECK(batch_with_tombstones(row, no, &flagged, err));
    CHECK(batch_with_tombstones(flagged, no, &whole, err));
    CHECK(ipc_write_batch(&l->output, l->schema, whole, err));
    rc = drain(l, err);
done:
    array_unref(row);
    array_unref(no);
    array_unref(flagged);
    array_unref(whole);
    return rc;
}

upw_status account_for_dropped_rows(repair_run *r, finding *f, const snapshot *s,
                                    const key_rows *rows, upw_error *err) {
    lister l = {f};
    upw_status rc;
    f->lossy = true;
    f->lost_rows = (int64_t)rows->count;
    CHECK(begin_listing(r, &l, err));
    for (size_t i = 0; i < rows->count; i++) CHECK(list_live_row(&l, s, rows->at[i], err));
    rc = end_listing(&l, err);
done:
    lister_free(&l);
    return rc;
}

upw_status account_for_losses(repair_run *r, upw_error *err) {
    tracer t = {r};
    upw_status rc;
    for (size_t i = 0; i < r->sources.count; i++)
        if (row_set_count(r->sources.at[i]->lost))
            CHECK(tracer_add(&t, i, r->sources.at[i]->lost, err));
    CHECK(tracer_run(&t, 0, r->sources.count, err));
    for (size_t i = 0; i < r->sources.count; i++)
        if (row_set_count(r->sources.at[i]->lost)) CHECK(account_for(&t, i, err));
done:
    mem_free(t.fates.at);
    return rc;
}
