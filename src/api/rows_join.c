/* One batch from several whose columns and types differ, as the chunks of a CSV reader do. */
#include "api/handles.h"
#include "arrow/conform.h"
#include "arrow/named.h"

/* `used` has a flag for each column of `all`. */
static upw_status flag_columns(const field *all, const upw_batch *const *batches, size_t count,
                               bool *used, upw_error *err) {
    size_t rows = 0;
    for (size_t n = 0; n < count; n++) {
        REQUIRE(batches[n], err);
        if ((rows += batches[n]->rows->length) > UPW_MAX_BATCH_ROWS)
            return FAIL(err, UPW_LIMIT, "a batch has at most %d rows", UPW_MAX_BATCH_ROWS);
        const field *given = &batches[n]->schema->root;
        for (size_t i = 0, place; i < given->child_count; i++) {
            TRY(field_resolve_child(all, given->children[i].name, &place, err));
            used[place] = true;
        }
    }
    return UPW_OK;
}

/* Gives `to`, which starts empty, the columns of `all` that any batch has. */
static upw_status choose_columns(const field *all, const upw_batch *const *batches, size_t count,
                                 field *to, upw_error *err) {
    bool *used;
    TRY(NEW(used, all->child_count, err));
    upw_status rc;
    CHECK(flag_columns(all, batches, count, used, err));
    for (size_t i = 0; i < all->child_count; i++) {
        field copy = {0};
        if (!used[i]) continue;
        CHECK(field_copy(&all->children[i], &copy, err));
        CHECK(field_add_child(to, &copy, err));
    }
done:
    mem_free(used);
    return rc;
}

static upw_status join_into(upw_batch *whole, const upw_batch *const *batches, size_t count,
                            upw_error *err) {
    const field *to = &whole->schema->root;
    array **parts;
    TRY(NEW(parts, 2 * count, err));
    array **masks = parts + count;
    upw_status rc;
    for (size_t n = 0, first = 0; n < count; first += parts[n++]->length) {
        const upw_batch *b = batches[n];
        const field *from = &b->schema->root;
        rc = conform_batch(from, b->rows, to, CONFORM_ALLOW_ABSENT | CONFORM_CAST_ONLY, NULL,
                           &parts[n], err);
        if (rc != UPW_OK && first) error_prefix(err, "the batch that starts at row %zu", first);
        CHECK(rc);
        CHECK(named_conform(from, b->named, b->rows->length, to, &masks[n], err));
    }
    CHECK(array_concat(to, parts, count, &whole->rows, err));
    rc = named_concat(to, parts, masks, count, &whole->named, err);
done:
    for (size_t n = 0; n < 2 * count; n++) array_unref(parts[n]);
    mem_free(parts);
    return rc;
}

upw_status upw_batch_join(const upw_schema *schema_handle, const upw_batch *const *batches,
                          size_t count, upw_batch **out, upw_error *err) {
    REQUIRE(schema_handle, err);
    if (count) REQUIRE(batches, err);
    REQUIRE(out, err);
    schema *chosen;
    TRY(schema_new(&chosen, err));
    upw_batch *whole;
    upw_status rc;
    CHECK(choose_columns(&schema_inside(schema_handle)->root, batches, count, &chosen->root, err));
    CHECK(batch_wrap(chosen, NULL, &whole, err));
    rc = batch_conclude(whole, join_into(whole, batches, count, err), out);
done:
    schema_unref(chosen);
    return rc;
}
