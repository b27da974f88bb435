/* A type, a NUL, and a value of it. Whatever parses must be written so that it parses again. */
#include "arrow/type_text.h"
#include "arrow/value.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *type = mem_strndup((const char *)data, size);
    ASSERT(type);
    size_t used = MIN(strlen(type) + 1, size);
    field f;
    upw_error err;
    if (field_parse("f", type, &f, &err) == UPW_OK) {
        check_type(&f);
        check_value(&f, slice_of(data + used, size - used));
        field_free(&f);
    }
    mem_free(type);
    return 0;
}
