#include "follow/version_diff.h"

enum { ROWS_AT_ONCE = 1024 };

typedef struct diff {
    resources *res;
    const catalog *catalog;
    chosen_key_visitor *visit;
    void *context;
} diff;

/* A key's columns keep their field ids for good, so any version's fragment can be read for them. */
static upw_status visit_rows(const diff *d, const fragment_info *f, const row_set *rows,
                             upw_error *err) {
    if (!row_set_count(rows)) return UPW_OK;
    view v;
    TRY(base_view_open(d->res, d->catalog, f, NULL, &v, err));
    upw_status rc = view_each_chosen_key(&v, d->catalog, rows, d->visit, d->context, err);
    view_free(&v);
    return rc;
}

static upw_status visit_live_rows(const diff *d, const fragment_info *f, upw_error *err) {
    row_set *deleted = NULL, *live = NULL;
    upw_status rc;
    CHECK(read_deletions(d->res->store, "", f, &deleted, err));
    CHECK(row_set_complement(deleted, f->physical_rows, &live, err));
    rc = visit_rows(d, f, live, err);
done:
    row_set_unref(deleted);
    row_set_unref(live);
    return rc;
}

static upw_status visit_newly_deleted(const diff *d, const fragment_info *before,
                                      const fragment_info *after, upw_error *err) {
    row_set *earlier = NULL, *later = NULL, *newly = NULL;
    upw_status rc;
    CHECK(read_deletions(d->res->store, "", before, &earlier, err));
    CHECK(read_deletions(d->res->store, "", after, &later, err));
    CHECK(row_set_difference(later, earlier, after->physical_rows, &newly, err));
    rc = visit_rows(d, after, newly, err);
done:
    row_set_unref(earlier);
    row_set_unref(later);
    row_set_unref(newly);
    return rc;
}

static upw_status mark_differing(column *before, column *after, size_t first, size_t count,
                                 row_set *differing, upw_error *err) {
    array *a = NULL, *b = NULL;
    upw_status rc;
    CHECK(column_read_all(before, first, count, &a, err));
    CHECK(column_read_all(after, first, count, &b, err));
    for (size_t i = 0; i < count; i++)
        if (!array_rows_equal(a, i, b, i)) row_set_add(differing, (uint32_t)(first + i));
done:
    array_unref(a);
    array_unref(b);
    return rc;
}

/* A merge-insert of only some columns writes those columns anew for the whole fragment. */
static upw_status visit_changed_in_place(const diff *d, const schema *columns,
                                         const fragment_info *before, const fragment_info *after,
                                         upw_error *err) {
    view old = {0}, new = {0};
    row_set *differing = NULL, *deleted = NULL, *live = NULL;
    upw_status rc;
    CHECK(base_view_open(d->res, d->catalog, before, NULL, &old, err));
    CHECK(base_view_open(d->res, d->catalog, after, NULL, &new, err));
    CHECK(view_bind_files(&old, columns, err));
    CHECK(view_bind_files(&new, columns, err));
    CHECK(row_set_edit(&differing, new.rows, err));
    for (size_t i = 0; i < columns->root.child_count; i++) {
        column *a, *b;
        CHECK(view_column(&old, i, &a, err));
        CHECK(view_column(&new, i, &b, err));
        for (size_t first = 0; first < new.rows; first += ROWS_AT_ONCE)
            CHECK(mark_differing(a, b, first, MIN(ROWS_AT_ONCE, new.rows - first), differing, err));
    }
    CHECK(read_deletions(d->res->store, "", after, &deleted, err));
    CHECK(row_set_difference(differing, deleted, new.rows, &live, err));
    rc = visit_rows(d, after, live, err);
done:
    row_set_unref(differing);
    row_set_unref(deleted);
    row_set_unref(live);
    view_free(&old);
    view_free(&new);
    return rc;
}

upw_status version_diff(resources *res, const catalog *now, const manifest *before,
                        const manifest *after, chosen_key_visitor *visit, void *context,
                        upw_error *err) {
    const diff d = {res, now, visit, context};
    for (const fragment_info *f = after->fragments;
         f < END_OF(after->fragments, after->fragment_count); f++) {
        const fragment_info *was = manifest_fragment(before, f->id);
        if (!was || was->physical_rows != f->physical_rows) {
            TRY(visit_live_rows(&d, f, err));
            continue;
        }
        if (!deletion_refs_equal(&was->deletions, &f->deletions))
            TRY(visit_newly_deleted(&d, was, f, err));
        if (!fragment_has_files(was, f->files, f->file_count))
            TRY(visit_changed_in_place(&d, after->schema, was, f, err));
    }
    for (const fragment_info *f = before->fragments;
         f < END_OF(before->fragments, before->fragment_count); f++)
        if (!manifest_fragment(after, f->id)) TRY(visit_live_rows(&d, f, err));
    return UPW_OK;
}
