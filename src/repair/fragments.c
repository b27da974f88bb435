/* The base table's rows. A fragment with a damaged file is replaced by one of its readable rows. */
#include <inttypes.h>

#include "lance/deletions.h"
#include "lance/file/writer.h"
#include "repair/run.h"

static upw_status open_fragment(repair_run *r, const fragment_info *f, upw_error *err) {
    source *s;
    bool intact;
    TRY(run_add_source(r, &s, err));
    s->read = schema_ref(r->catalog->schema);
    for (size_t i = 0; i < f->file_count && !s->finding; i++)
        s->finding = open_finding(r, data_path_of("", &f->files[i]).text);
    TRY(source_open_files(s, r->store, "", f, r->cache, err));
    return read_deletions_if_intact(r->store, "", f, &s->deleted, &intact, err);
}

/* The deleted rows as of the newest earlier version that can tell. */
static upw_status read_earlier_deletions(repair_run *r, const fragment_info *f, row_set **out,
                                         upw_error *err) {
    number_list versions;
    TRY(manifest_versions(r->store, "", &versions, err));
    upw_status rc = UPW_OK;
    bool intact = false;
    for (size_t i = versions.count; rc == UPW_OK && !intact && i-- > 0;) {
        manifest *m = NULL;
        rc = manifest_load(r->store, "", versions.at[i], &m, err);
        const fragment_info *then = m ? manifest_fragment(m, f->id) : NULL;
        if (then && then->physical_rows == f->physical_rows &&
            then->deletions.rows <= f->deletions.rows)
            rc = read_deletions_if_intact(r->store, "", then, out, &intact, err);
        if (rc == UPW_NOT_FOUND || rc == UPW_UNSUPPORTED) rc = UPW_OK;
        manifest_unref(m);
    }
    mem_free(versions.at);
    return rc;
}

/* A row was deleted if an earlier version says so, or if a later row has its key. The manifest has
 * the number of deleted rows, which tells whether those are all. */
static upw_status infer_deletions(repair_run *r, size_t which, finding *file, upw_error *err) {
    const manifest *m = r->catalog->manifest;
    const fragment_info *f = &m->fragments[which];
    source *s = r->sources.at[which];
    row_set *replaced = NULL;
    upw_status rc;
    CHECK(read_earlier_deletions(r, f, &s->deleted, err));
    CHECK(find_superseded(r, which, which, m->fragment_count, &replaced, err));
    CHECK(row_set_unite(&replaced, s->deleted, s->rows, err));
    /* More than that means that another tool left repeated keys, which prove nothing. */
    if (replaced->count <= f->deletions.rows)
        CHECK(row_set_unite(&s->deleted, replaced, s->rows, err));
    uint64_t returning = f->deletions.rows - row_set_count(s->deleted);
    file->lossy = file->old_rows_may_return = returning || !f->deletions.rows;
    if (!file->lossy)
        rc = finding_close(r, file, "rebuilt", err,
                           "Earlier versions and later rows tell which rows it deleted.");
    else if (returning)
        rc = finding_close(r, file, "salvaged", err,
                           "%" PRIu64 " of the %" PRIu64 " rows that it deleted are back. Nothing "
                           "tells which they are.",
                           returning, f->deletions.rows);
    else
        rc = finding_close(r, file, "salvaged", err, "The rows that it deleted are back.");
done:
    row_set_unref(replaced);
    return rc;
}

static upw_status copy_readable(void *context, source *s, const piece *p, upw_error *err) {
    uint32_t kept[PIECE_ROWS];
    size_t count;
    array *rows;
    TRY(piece_sift(s, p, kept, &count, err));
    if (!count) return UPW_OK;
    TRY(array_take(&s->catalog->fresh_schema->root, p->rows, kept, count, &rows, err));
    upw_status rc = file_writer_append(context, rows, err);
    array_unref(rows);
    return rc;
}

/* Leaves `file` zeroed if no row is left. */
static upw_status rewrite(repair_run *r, source *s, data_file_ref *file, uint64_t *rows,
                          upw_error *err) {
    const catalog *c = r->catalog;
    file_writer *w;
    TRY(file_writer_begin(r->store, data_file_path(r->env, "").text, c->schema,
                          c->manifest->file_version, &w, err));
    file_writer_compress(w);
    upw_status rc = source_each_piece(s, READ_ALL, NULL, copy_readable, w, err);
    *rows = file_writer_rows(w);
    if (rc == UPW_OK && *rows) return file_writer_finish(w, PUT_SYNC, file, err);
    file_writer_abort(w);
    return rc;
}

upw_status repair_fragments(repair_run *r, upw_error *err) {
    const manifest *m = r->catalog->manifest;
    size_t count = m->fragment_count;
    data_file_ref *files = NULL;
    fragment_info *added = NULL;
    uint64_t *removed = NULL;
    change c = {CHANGE_UPDATE};
    upw_status rc;
    CHECK(NEW(files, count, err));
    CHECK(NEW(added, count, err));
    CHECK(NEW(removed, count, err));
    for (size_t i = 0; i < count; i++) CHECK(open_fragment(r, &m->fragments[i], err));
    for (size_t i = 0; i < count; i++) {
        const fragment_info *f = &m->fragments[i];
        source *s = r->sources.at[i];
        finding *deletions = f->deletions.kind == DELETIONS_NONE
                                 ? NULL
                                 : open_finding(r, deletions_path("", f->id, &f->deletions).text);
        if (deletions) CHECK(infer_deletions(r, i, deletions, err));
        if (s->finding)
            CHECK(finding_close(r, s->finding, "salvaged", err,
                                "The readable rows of fragment %" PRIu64 " were written anew.",
                                f->id));
        else if (!(s->finding = deletions))
            continue;
        CHECK(rewrite(r, s, &files[i], &s->finding->saved_rows, err));
        removed[c.removed_count++] = f->id;
        if (s->finding->saved_rows)
            added[c.added_count++] = (fragment_info){0, s->finding->saved_rows, &files[i], 1};
    }
    c.added = added;
    c.removed = removed;
    if (c.removed_count) rc = commit_repair(r->store, r->env, c, err);
done:
    for (size_t i = 0; files && i < count; i++) data_file_ref_free(&files[i]);
    mem_free(files);
    mem_free(added);
    mem_free(removed);
    return rc;
}
