#include "input/schema_history.h"

#include "terminal.h"

/* A field's type never changes under its id. */
static bool same_fields(const upw_field *a, const upw_field *b) {
    size_t count = upw_field_child_count(a);
    if (count != upw_field_child_count(b) || upw_field_id(a) != upw_field_id(b) ||
        upw_field_nullable(a) != upw_field_nullable(b) ||
        strcmp(upw_field_name(a), upw_field_name(b)) != 0)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!same_fields(upw_field_child(a, i), upw_field_child(b, i))) return false;
    return true;
}

static size_t find_by_id(const upw_field *columns, const upw_field *old) {
    for (size_t i = 0; i < upw_field_child_count(columns); i++)
        if (upw_field_id(upw_field_child(columns, i)) == upw_field_id(old)) return i;
    return DROPPED_COLUMN;
}

static void warn_of_drops(const upw_field *before, const upw_field *now) {
    for (size_t i = 0; i < upw_field_child_count(before); i++) {
        const upw_field *old = upw_field_child(before, i);
        if (find_by_id(now, old) == DROPPED_COLUMN &&
            find_exact_column(now, span_of(upw_field_name(old))) == NO_COLUMN)
            warn("the column '%s' was dropped from the table, so its values are left out",
                 upw_field_name(old));
    }
}

void schema_history_add(schema_history **h, const upw_schema *schema) {
    if (*h && same_fields(upw_schema_root((*h)->schema), upw_schema_root(schema))) return;
    if (*h) warn_of_drops(upw_schema_root((*h)->schema), upw_schema_root(schema));
    schema_history *newest = allocate(1, sizeof *newest);
    *newest = (schema_history){upw_schema_retain(schema), *h};
    *h = newest;
}

void schema_history_free(schema_history *h) {
    for (schema_history *earlier; h; h = earlier) {
        earlier = h->earlier;
        upw_schema_free(h->schema);
        free(h);
    }
}

static size_t search(const schema_history *h, span name, size_t (*find)(const upw_field *, span)) {
    for (const schema_history *at = h; at; at = at->earlier) {
        const upw_field *columns = upw_schema_root(at->schema);
        size_t index = find(columns, name);
        if (index == NO_COLUMN) continue;
        return at == h ? index
                       : find_by_id(upw_schema_root(h->schema), upw_field_child(columns, index));
    }
    return NO_COLUMN;
}

size_t schema_history_find(const schema_history *h, span name, size_t likely) {
    const upw_field *expected = upw_field_child(upw_schema_root(h->schema), likely);
    if (expected && span_equal(name, span_of(upw_field_name(expected)))) return likely;
    size_t index = search(h, name, find_exact_column);
    return index == NO_COLUMN ? search(h, name, find_column) : index;
}
