/* What reading a type from the C Data Interface, from IPC and from text have in common. */
#include "arrow/extension.h"
#include "arrow/import.h"
#include "arrow/type_text.h"
#include "arrow/utf8.h"
#include "arrow/value.h"

enum { MAX_METADATA_ENTRIES = 4096, MAX_WRAPPERS = 2 };

void import_encoding_free(import_encoding *e) {
    for (size_t i = 0; i < e->child_count; i++) import_encoding_free(&e->children[i]);
    mem_free(e->children);
    *e = (import_encoding){0};
}

void import_schema_free(import_schema *s) {
    schema_unref(s->schema);
    s->schema = NULL;
    import_encoding_free(&s->root);
}

upw_status import_count_fields(size_t count, size_t depth, size_t *fields_seen, upw_error *err) {
    if (depth >= UPW_MAX_NESTING)
        return FAIL(err, UPW_LIMIT, "types nest more than %d deep", UPW_MAX_NESTING);
    if (count > UPW_MAX_FIELDS - *fields_seen)
        return FAIL(err, UPW_LIMIT, "the schema has more than %d fields", UPW_MAX_FIELDS);
    *fields_seen += count;
    return UPW_OK;
}

upw_status import_add_children(field *f, import_encoding *e, size_t count, size_t depth,
                               size_t *fields_seen, upw_error *err) {
    if (count == 0) return UPW_OK;
    TRY(import_count_fields(count, depth, fields_seen, err));
    TRY(NEW(f->children, count, err));
    f->child_count = count;
    TRY(NEW(e->children, count, err));
    e->child_count = count;
    return UPW_OK;
}

upw_status import_wrap(field *f, import_encoding **e, import_layout kind, type_id integer,
                       upw_error *err) {
    import_encoding *outer = *e;
    if (!type_is_integer(integer))
        return FAIL(err, UPW_INVALID, "dictionary indices and run ends must be integers");
    if (outer->wrappers == MAX_WRAPPERS)
        return FAIL(err, UPW_LIMIT, "dictionaries and runs nest more than %d deep", MAX_WRAPPERS);
    if (kind == IMPORT_DICTIONARY && f->dictionary_index == TYPE_NULL)
        f->dictionary_index = integer;
    TRY(NEW(outer->children, 1, err));
    outer->child_count = 1;
    outer->kind = kind;
    outer->integer = integer;
    *e = outer->children;
    (*e)->wrappers = outer->wrappers + 1;
    return UPW_OK;
}

upw_status import_copy_text(slice text, const char *what, char **out, upw_error *err) {
    if (!utf8_is_valid(text) || (text.size && memchr(text.data, 0, text.size)))
        return FAIL(err, UPW_INVALID, "%s is not valid UTF-8, or holds a NUL", what);
    *out = mem_strndup((const char *)text.data, text.size);
    return *out ? UPW_OK : FAIL_MEMORY(err);
}

upw_status import_add_metadata(field *f, slice key, slice value, upw_error *err) {
    if (slice_equal(key, slice_of_text(FIELD_ID_KEY))) {
        upw_value id;
        if (!parse_integer(value, &id) || id.kind != UPW_INT ||
            id.as.integer != (int32_t)id.as.integer)
            return FAIL(err, UPW_INVALID, FIELD_ID_KEY " is not a 32-bit integer");
        f->id = (int32_t)MAX(id.as.integer, NO_FIELD_ID);
        return UPW_OK;
    }
    if (f->meta.count == MAX_METADATA_ENTRIES)
        return FAIL(err, UPW_LIMIT, "metadata has more than %d entries", MAX_METADATA_ENTRIES);
    char *name;
    TRY(import_copy_text(key, "a metadata key", &name, err));
    upw_status rc = metadata_set(&f->meta, name, value, err);
    mem_free(name);
    return rc;
}

upw_status import_set_decimal(field *f, import_encoding *e, int32_t bits, upw_error *err) {
    if (bits != 32 && bits != 64 && bits != 128 && bits != 256)
        return FAIL(err, UPW_INVALID, "a decimal cannot have %d bits", bits);
    f->type = bits == 256 ? TYPE_DECIMAL256 : TYPE_DECIMAL128;
    if (bits < 128) {
        e->kind = IMPORT_NARROW_DECIMAL;
        e->integer = bits == 32 ? TYPE_INT32 : TYPE_INT64;
    }
    return UPW_OK;
}

static upw_status check_parameters(const field *f, upw_error *err) {
    if (f->size < 0) return FAIL(err, UPW_INVALID, "the size %d is negative", f->size);
    if (type_is_decimal(f->type)) {
        int most = f->type == TYPE_DECIMAL128 ? DECIMAL128_DIGITS : DECIMAL256_DIGITS;
        if (f->precision < 1 || f->precision > most)
            return FAIL(err, UPW_INVALID, "the precision of a %s is 1 to %d, not %d",
                        type_keyword(f->type), most, f->precision);
        if (f->scale < -DECIMAL_MAX_SCALE || f->scale > DECIMAL_MAX_SCALE)
            return FAIL(err, UPW_LIMIT, "the scale %d is beyond %d", f->scale, DECIMAL_MAX_SCALE);
    }
    if ((unsigned)f->unit > UNIT_NANO) return FAIL(err, UPW_INVALID, "unknown unit of time");
    if (f->type == (f->unit <= UNIT_MILLI ? TYPE_TIME64 : TYPE_TIME32))
        return FAIL(err, UPW_INVALID, "%s cannot count in %s", type_keyword(f->type),
                    time_unit_name(f->unit));
    return UPW_OK;
}

upw_status import_finish_type(field *f, upw_error *err) {
    TRY(check_parameters(f, err));
    field_recognise_extension(f);
    if (f->type != TYPE_STRUCT && f->child_count != (size_t)(f->type >= TYPE_LIST))
        return FAIL(err, UPW_INVALID, "the type %s cannot have %zu children", type_keyword(f->type),
                    f->child_count);
    if (f->type != TYPE_MAP) return UPW_OK;
    field *entries = f->children;
    if (entries->type != TYPE_STRUCT || entries->child_count != 2 ||
        entries->dictionary_index != TYPE_NULL)
        return FAIL(err, UPW_INVALID, "a map's entries must be a struct of key and value");
    entries->nullable = entries->children[0].nullable = false;
    return UPW_OK;
}

upw_status import_refuse_type(const char *name, upw_error *err) {
    return FAIL(err, UPW_UNSUPPORTED, "Lance cannot store the Arrow type %s", name);
}

upw_status import_name_field(upw_status rc, const char *name, size_t depth, upw_error *err) {
    if (rc != UPW_OK && depth && name)
        error_prefix(err, "%s '%.100s'", depth == 1 ? "column" : "field", name);
    return rc;
}
