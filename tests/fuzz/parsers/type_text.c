/* A type, a NUL, and a value of it. Whatever parses must be written so that it parses again.
 * The first part also serves as a format of the C data interface, and the second as a path into a
 * column of the type. */
#include "arrow/type_text.h"
#include "arrow/cdata.h"
#include "arrow/column_path.h"
#include "arrow/value.h"
#include "parsers.h"

static void check_type(const field *f) {
    bytes text = {0};
    field back;
    ASSERT(field_type_format(f, &text, NULL) == UPW_OK);
    ASSERT(field_parse("f", (const char *)text.data, &back, NULL) == UPW_OK);
    ASSERT(field_same_type(f, &back));
    field_free(&back);
    bytes_free(&text);
}

static void check_value(const field *f, slice text) {
    upw_value value = value_of_text(text);
    upw_error err;
    builder b;
    ASSERT(builder_init(&b, f, &err) == UPW_OK);
    if (value_append(&b, &value, &err) == UPW_OK) {
        array *first, *second;
        value_text room;
        ASSERT(builder_finish(&b, &first, &err) == UPW_OK);
        value = value_of_text(value_format(f, first, 0, &room));
        ASSERT(value_append(&b, &value, &err) == UPW_OK);
        ASSERT(builder_finish(&b, &second, &err) == UPW_OK);
        ASSERT(array_rows_equal(first, 0, second, 0));
        array_unref(first);
        array_unref(second);
    }
    builder_free(&b);
}

static void check_path(field *f, slice text) {
    field root = {.name = "", .type = TYPE_STRUCT, .children = f, .child_count = 1};
    char *path = mem_strndup((const char *)text.data, text.size);
    column_place place;
    upw_error err;
    ASSERT(path);
    if (column_path_find(&root, path, &place, &err) == UPW_OK)
        ASSERT(place.top == 0 && place.index < place.holder.fields->child_count);
    mem_free(path);
}

static void release_nothing(struct ArrowSchema *s) {
    (void)s;
}

static void check_format(const char *format, bool with_child) {
    struct ArrowSchema item = {"f", "item", .release = release_nothing}, *items[] = {&item};
    struct ArrowSchema one = {format, "f", .n_children = with_child, .children = items,
                              .release = release_nothing};
    struct ArrowSchema *columns[] = {&one};
    struct ArrowSchema root = {"+s", "", .n_children = 1, .children = columns,
                               .release = release_nothing};
    schema *s;
    upw_error err;
    if (cdata_import_schema(&root, &s, &err) != UPW_OK) return;
    check_type(&s->root.children[0]);
    schema_unref(s);
}

void fuzz_type_text(slice input) {
    char *type = mem_strndup((const char *)input.data, input.size);
    ASSERT(type);
    size_t used = MIN(strlen(type) + 1, input.size);
    field f;
    upw_error err;
    if (field_parse("f", type, &f, &err) == UPW_OK) {
        check_type(&f);
        check_value(&f, slice_of(input.data + used, input.size - used));
        check_path(&f, slice_of(input.data + used, input.size - used));
        field_free(&f);
    }
    check_format(type, type[0] == '+');
    mem_free(type);
}
