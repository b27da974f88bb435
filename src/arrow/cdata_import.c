#include "arrow/cdata.h"
#include "arrow/cdata_format.h"
#include "arrow/number.h"

typedef struct importer {
    size_t fields;
    upw_error *err;
} importer;

/* Takes a number, and the comma after it if more follows. */
static bool take_number(const char **text, int32_t *out) {
    size_t size = strcspn(*text, ",");
    upw_value n;
    if (!parse_integer(slice_of(*text, size), &n) || n.kind != UPW_INT) return false;
    *text += size + ((*text)[size] && (*text)[size + 1]);
    *out = (int32_t)n.as.integer;
    return *out == n.as.integer;
}

static bool take_unit(const char **text, field *f) {
    const char *units = CDATA_UNITS, *found = **text ? strchr(units, **text) : NULL;
    if (!found) return false;
    ++*text;
    f->unit = (time_unit)(found - units);
    if (f->type == TYPE_TIME32 && f->unit > UNIT_MILLI) f->type = TYPE_TIME64;
    return true;
}

static upw_status read_view_format(const char *format, field *f, import_encoding *e,
                                   upw_error *err) {
    if (strcmp(format, "vu") == 0 || strcmp(format, "vz") == 0) {
        f->type = format[1] == 'u' ? TYPE_STRING : TYPE_BINARY;
        e->kind = IMPORT_VIEWS;
    } else if (strcmp(format, "+vl") == 0 || strcmp(format, "+vL") == 0) {
        f->type = format[2] == 'l' ? TYPE_LIST : TYPE_LARGE_LIST;
        e->kind = IMPORT_LIST_VIEWS;
    } else if (strncmp(format, "ti", 2) == 0 || strncmp(format, "+u", 2) == 0) {
        return import_refuse_type(*format == 't' ? "interval" : "union", err);
    } else {
        return FAIL(err, UPW_UNSUPPORTED, "unknown Arrow format '%.40s'", format);
    }
    return UPW_OK;
}

/* Finds the type, and returns where its parameters start, or NULL. */
static const char *match_prefix(const char *format, type_id *out) {
    for (type_id type = TYPE_NULL; type <= TYPE_STRUCT; type++) {
        const char *prefix = cdata_format_prefix(type), *at = format;
        for (; *prefix && *prefix == *at; at++) prefix++;
        if (*prefix) continue;
        *out = type;
        return at;
    }
    return NULL;
}

static upw_status read_format(const char *format, field *f, import_encoding *e, upw_error *err) {
    const char *rest = match_prefix(format, &f->type);
    if (!rest) return read_view_format(format, f, e, err);
    bool understood = true;
    if (f->type == TYPE_FIXED_BINARY || f->type == TYPE_FIXED_LIST) {
        understood = take_number(&rest, &f->size);
    } else if (type_is_decimal(f->type)) {
        int32_t bits = 128;
        understood = take_number(&rest, &f->precision) && take_number(&rest, &f->scale) &&
                     (!*rest || take_number(&rest, &bits));
        if (understood) TRY(import_set_decimal(f, e, bits, err));
    } else if (f->type == TYPE_TIMESTAMP) {
        understood = take_unit(&rest, f) && *rest++ == ':';
        if (understood && *rest)
            return import_copy_text(slice_of_text(rest), "the time zone", &f->zone, err);
    } else if (f->type == TYPE_TIME32 || f->type == TYPE_DURATION) {
        understood = take_unit(&rest, f);
    }
    if (understood && !*rest) return UPW_OK;
    return FAIL(err, UPW_INVALID, "malformed Arrow format '%.40s'", format);
}

/* TYPE_NULL unless it is an integer's. */
static type_id integer_format(const char *format) {
    type_id type = TYPE_NULL;
    const char *rest = match_prefix(format, &type);
    return rest && !*rest && type_is_integer(type) ? type : TYPE_NULL;
}

static upw_status check_struct(const struct ArrowSchema *from, upw_error *err) {
    if (!from || !from->release)
        return FAIL(err, UPW_INVALID, "an ArrowSchema is missing or released");
    if (!from->format || from->n_children < 0 || (from->n_children && !from->children))
        return FAIL(err, UPW_INVALID, "an ArrowSchema lacks its format or its children");
    return UPW_OK;
}

/* A count, then each key and each value after its size. */
static upw_status read_metadata(const char *at, field *f, upw_error *err) {
    if (!at) return UPW_OK;
    uint32_t count = load_u32(at);
    at += 4;
    for (uint32_t i = 0; i < count; i++) {
        slice pair[2];
        for (size_t half = 0; half < 2; half++) {
            if (count > INT32_MAX || load_u32(at) > INT32_MAX)
                return FAIL(err, UPW_INVALID, "the metadata has a negative count or size");
            pair[half] = slice_of(at + 4, load_u32(at));
            at += 4 + pair[half].size;
        }
        TRY(import_add_metadata(f, pair[0], pair[1], err));
    }
    return UPW_OK;
}

static upw_status read_field(importer *in, const struct ArrowSchema *from, field *f,
                             import_encoding *e, size_t depth);

static upw_status read_type(importer *in, const struct ArrowSchema *from, field *f,
                            import_encoding *e, size_t depth) {
    TRY(check_struct(from, in->err));
    if (from->dictionary) {
        f->dictionary_ordered = from->flags & ARROW_FLAG_DICTIONARY_ORDERED;
        TRY(import_wrap(f, &e, IMPORT_DICTIONARY, integer_format(from->format), in->err));
        return read_type(in, from->dictionary, f, e, depth);
    }
    if (from->format[0] == '+' && strcmp(from->format, "+r") == 0) {
        if (from->n_children != 2) return FAIL(in->err, UPW_INVALID, "runs need two children");
        TRY(check_struct(from->children[0], in->err));
        TRY(import_wrap(f, &e, IMPORT_RUN_ENDS, integer_format(from->children[0]->format),
                        in->err));
        return read_type(in, from->children[1], f, e, depth);
    }
    TRY(read_format(from->format, f, e, in->err));
    f->keys_sorted = f->type == TYPE_MAP && from->flags & ARROW_FLAG_MAP_KEYS_SORTED;
    TRY(import_add_children(f, e, (size_t)from->n_children, depth, &in->fields, in->err));
    for (size_t i = 0; i < f->child_count; i++)
        TRY(read_field(in, from->children[i], &f->children[i], &e->children[i], depth + 1));
    return import_finish_type(f, in->err);
}

static upw_status read_field(importer *in, const struct ArrowSchema *from, field *f,
                             import_encoding *e, size_t depth) {
    TRY(check_struct(from, in->err));
    f->id = NO_FIELD_ID;
    f->nullable = from->flags & ARROW_FLAG_NULLABLE;
    TRY(import_copy_text(slice_of_text(from->name ? from->name : ""), "a field's name", &f->name,
                         in->err));
    upw_status rc = read_metadata(from->metadata, f, in->err);
    if (rc == UPW_OK) rc = read_type(in, from, f, e, depth);
    return import_name_field(rc, f->name, depth, in->err);
}

static upw_status cdata_describe(const struct ArrowSchema *from, import_schema *out,
                                 upw_error *err) {
    *out = (import_schema){0};
    TRY(check_struct(from, err));
    if (strcmp(from->format, "+s") != 0 || from->dictionary)
        return FAIL(err, UPW_INVALID,
                    "a batch must be a struct of columns, not of Arrow format '%.40s'",
                    from->format);
    importer in = {.err = err};
    upw_status rc;
    CHECK(schema_new(&out->schema, err));
    CHECK(read_metadata(from->metadata, &out->schema->root, err));
    CHECK(read_type(&in, from, &out->schema->root, &out->root, 0));
done:
    if (rc != UPW_OK) import_schema_free(out);
    return rc;
}

upw_status cdata_import_schema(const struct ArrowSchema *from, schema **out, upw_error *err) {
    import_schema type;
    TRY(cdata_describe(from, &type, err));
    import_encoding_free(&type.root);
    *out = type.schema;
    return UPW_OK;
}

/* The caller's array, moved here, for as long as anything points into it. */
typedef struct moved_array {
    buffer base;
    struct ArrowArray rows;
} moved_array;

static void discard(struct ArrowArray *from) {
    if (!from || !from->release) return;
    from->release(from);
    from->release = NULL;
}

static void destroy_moved(buffer *b) {
    discard(&((moved_array *)b)->rows);
    mem_free(b);
}

static upw_status move_in(struct ArrowArray *from, moved_array **out, upw_error *err) {
    if (!from || !from->release)
        return FAIL(err, UPW_INVALID, "the ArrowArray is missing or released");
    moved_array *owner = mem_alloc(1, sizeof *owner);
    if (!owner) {
        discard(from);
        return FAIL_MEMORY(err);
    }
    *owner = (moved_array){{.destroy = destroy_moved}, *from};
    refs_init(&owner->base.refs);
    from->release = NULL;
    *out = owner;
    return UPW_OK;
}

static upw_status cdata_import_rows(const import_schema *type, struct ArrowArray *from, array **out,
                                    upw_error *err) {
    moved_array *owner;
    TRY(move_in(from, &owner, err));
    import_source source = {&owner->base, IMPORT_DEFAULT_ALLOWANCE};
    upw_status rc = import_record_batch(&source, type, &owner->rows, out, err);
    buffer_unref(&owner->base);
    return rc;
}

upw_status cdata_import_batch(const struct ArrowSchema *type, struct ArrowArray *from,
                              schema **out_schema, array **out, upw_error *err) {
    import_schema described;
    upw_status rc;
    CHECK(cdata_describe(type, &described, err));
    CHECK(cdata_import_rows(&described, from, out, err));
    *out_schema = described.schema;
    described.schema = NULL;
done:
    discard(from);
    import_schema_free(&described);
    return rc;
}
