/* Schemas as Arrow's flatbuffers, in both directions. */
#include "arrow/ipc_format.h"
#include "arrow/number.h"

enum { SCHEMA_ENDIANNESS, SCHEMA_FIELDS, SCHEMA_METADATA };
enum {
    FIELD_NAME,
    FIELD_NULLABLE,
    FIELD_TYPE_TAG,
    FIELD_TYPE,
    FIELD_DICTIONARY,
    FIELD_CHILDREN,
    FIELD_METADATA
};
enum { ENCODING_ID, ENCODING_INDEX_TYPE, ENCODING_IS_ORDERED };
enum { PAIR_KEY, PAIR_VALUE };

typedef enum {
    TAG_NULL = 1,
    TAG_INT,   /* bits, is signed */
    TAG_FLOAT, /* 0, 1 or 2 for 16, 32 or 64 bits */
    TAG_BINARY,
    TAG_STRING,
    TAG_BOOL,
    TAG_DECIMAL,   /* precision, scale, bits */
    TAG_DATE,      /* 0 for days, 1 for milliseconds */
    TAG_TIME,      /* unit, bits */
    TAG_TIMESTAMP, /* unit, zone */
    TAG_INTERVAL,
    TAG_LIST,
    TAG_STRUCT,
    TAG_UNION,
    TAG_FIXED_BINARY, /* size */
    TAG_FIXED_LIST,   /* size */
    TAG_MAP,          /* keys are sorted */
    TAG_DURATION,     /* unit */
    TAG_LARGE_BINARY,
    TAG_LARGE_STRING,
    TAG_LARGE_LIST,
    TAG_RUNS,
    TAG_BINARY_VIEW,
    TAG_STRING_VIEW,
    TAG_LIST_VIEW,
    TAG_LARGE_LIST_VIEW,
} type_tag;

static type_tag tag_of(type_id type) {
    static const uint8_t tags[] = {
        [TYPE_NULL] = TAG_NULL,
        [TYPE_BOOL] = TAG_BOOL,
        [TYPE_DECIMAL128] = TAG_DECIMAL,
        [TYPE_DECIMAL256] = TAG_DECIMAL,
        [TYPE_DATE32] = TAG_DATE,
        [TYPE_DATE64] = TAG_DATE,
        [TYPE_TIME32] = TAG_TIME,
        [TYPE_TIME64] = TAG_TIME,
        [TYPE_TIMESTAMP] = TAG_TIMESTAMP,
        [TYPE_DURATION] = TAG_DURATION,
        [TYPE_FIXED_BINARY] = TAG_FIXED_BINARY,
        [TYPE_STRING] = TAG_STRING,
        [TYPE_LARGE_STRING] = TAG_LARGE_STRING,
        [TYPE_BINARY] = TAG_BINARY,
        [TYPE_LARGE_BINARY] = TAG_LARGE_BINARY,
        [TYPE_LIST] = TAG_LIST,
        [TYPE_LARGE_LIST] = TAG_LARGE_LIST,
        [TYPE_MAP] = TAG_MAP,
        [TYPE_FIXED_LIST] = TAG_FIXED_LIST,
        [TYPE_STRUCT] = TAG_STRUCT,
    };
    return type_is_integer(type) ? TAG_INT : type_is_float(type) ? TAG_FLOAT : tags[type];
}

typedef struct schema_encoder {
    fb_writer *w;
    bool field_ids;
    int64_t dictionaries;
} schema_encoder;

static void encode_type(fb_writer *w, size_t link, const field *f) {
    int64_t bits = 8 * (int64_t)field_width(f);
    switch (tag_of(f->type)) {
    case TAG_INT: FB_ADD_TABLE(w, link, bits, type_is_signed(f->type)); break;
    case TAG_FLOAT: FB_ADD_TABLE(w, link, f->type - TYPE_FLOAT16); break;
    case TAG_DECIMAL: FB_ADD_TABLE(w, link, f->precision, f->scale, bits); break;
    case TAG_DATE: FB_ADD_TABLE(w, link, f->type == TYPE_DATE64); break;
    case TAG_TIME: FB_ADD_TABLE(w, link, f->unit, bits); break;
    case TAG_DURATION: FB_ADD_TABLE(w, link, f->unit); break;
    case TAG_MAP: FB_ADD_TABLE(w, link, f->keys_sorted); break;
    case TAG_FIXED_BINARY:
    case TAG_FIXED_LIST: FB_ADD_TABLE(w, link, f->size); break;
    case TAG_TIMESTAMP: {
        size_t table = FB_ADD_TABLE(w, link, f->unit, f->zone ? FB_LINK : FB_ABSENT);
        if (f->zone) fb_add_string(w, fb_slot(table, 1), slice_of_text(f->zone));
        break;
    }
    default: fb_add_table(w, link, NULL, 0);
    }
}

static void encode_pair(fb_writer *w, size_t link, const char *key, slice value) {
    size_t pair = FB_ADD_TABLE(w, link, FB_LINK, FB_LINK);
    fb_add_string(w, fb_slot(pair, PAIR_KEY), slice_of_text(key));
    fb_add_string(w, fb_slot(pair, PAIR_VALUE), value);
}

static void encode_metadata(fb_writer *w, size_t link, const metadata *m, int32_t id) {
    link = fb_add_links(w, link, m->count + (id != NO_FIELD_ID));
    for (size_t i = 0; i < m->count; i++, link += 4)
        encode_pair(w, link, m->at[i].key, slice_of(m->at[i].value, m->at[i].value_size));
    char text[NUMBER_TEXT_BYTES];
    if (id != NO_FIELD_ID) encode_pair(w, link, FIELD_ID_KEY, slice_of(text, format_int(id, text)));
}

static void encode_children(schema_encoder *out, size_t link, const field *parent);

static void encode_field(schema_encoder *out, size_t link, const field *f, int32_t id) {
    fb_writer *w = out->w;
    bool dictionary = f->dictionary_index != TYPE_NULL,
         annotated = f->meta.count || id != NO_FIELD_ID;
    size_t table =
        FB_ADD_TABLE(w, link, FB_LINK, f->nullable, tag_of(f->type), FB_LINK,
                     dictionary ? FB_LINK : FB_ABSENT, FB_LINK, annotated ? FB_LINK : FB_ABSENT);
    fb_add_string(w, fb_slot(table, FIELD_NAME), slice_of_text(f->name));
    encode_type(w, fb_slot(table, FIELD_TYPE), f);
    if (dictionary) {
        int64_t number = out->dictionaries++;
        size_t encoding = FB_ADD_TABLE(w, fb_slot(table, FIELD_DICTIONARY), number, FB_LINK);
        encode_type(w, fb_slot(encoding, ENCODING_INDEX_TYPE),
                    &(field){.type = f->dictionary_index});
    }
    if (annotated) encode_metadata(w, fb_slot(table, FIELD_METADATA), &f->meta, id);
    encode_children(out, fb_slot(table, FIELD_CHILDREN), f);
}

static void encode_children(schema_encoder *out, size_t link, const field *parent) {
    link = fb_add_links(out->w, link, parent->child_count);
    for (size_t i = 0; i < parent->child_count; i++, link += 4) {
        const field *child = &parent->children[i];
        bool is_vector_item = parent->type == TYPE_FIXED_LIST && child->type != TYPE_STRUCT;
        encode_field(out, link, child, out->field_ids && !is_vector_item ? child->id : NO_FIELD_ID);
    }
}

void ipc_encode_schema(fb_writer *w, size_t link, const schema *s, bool field_ids) {
    const metadata *meta = &s->root.meta;
    size_t table = FB_ADD_TABLE(w, link, FB_ABSENT, FB_LINK, meta->count ? FB_LINK : FB_ABSENT);
    encode_children(&(schema_encoder){w, field_ids, 0}, fb_slot(table, SCHEMA_FIELDS), &s->root);
    if (meta->count) encode_metadata(w, fb_slot(table, SCHEMA_METADATA), meta, NO_FIELD_ID);
}

typedef struct schema_decoder {
    size_t fields;
    size_t text_left; /* Any number of fields can point to one string, and each gets a copy. */
    upw_error *err;
} schema_decoder;

static upw_status take_text(schema_decoder *in, fb_table t, size_t slot, slice *out) {
    enum { COST_OF_A_COPY = 32 };
    *out = fb_string(t, slot);
    if (out->size + COST_OF_A_COPY > in->text_left)
        return FAIL(in->err, UPW_LIMIT, "the names and metadata repeat too much text");
    in->text_left -= out->size + COST_OF_A_COPY;
    return UPW_OK;
}

static upw_status decode_metadata(schema_decoder *in, fb_vector pairs, field *f) {
    for (size_t i = 0; i < pairs.count; i++) {
        slice key, value;
        TRY(take_text(in, fb_table_at(pairs, i), PAIR_KEY, &key));
        TRY(take_text(in, fb_table_at(pairs, i), PAIR_VALUE, &value));
        TRY(import_add_metadata(f, key, value, in->err));
    }
    return UPW_OK;
}

/* TYPE_NULL if there is no such integer. */
static type_id decode_integer(fb_table type) {
    int64_t bits = fb_integer(type, 0, 4, 0);
    for (unsigned i = 0; i < 4; i++)
        if (bits == 8 << i) return (fb_integer(type, 1, 1, 0) ? TYPE_INT8 : TYPE_UINT8) + i;
    return TYPE_NULL;
}

static upw_status decode_parameters(schema_decoder *in, type_tag tag, fb_table type, field *f,
                                    import_encoding *e) {
    bool known = true;
    int64_t choice;
    slice zone;
    switch (tag) {
    case TAG_INT:
        f->type = decode_integer(type);
        known = f->type != TYPE_NULL;
        break;
    case TAG_FLOAT:
    case TAG_DATE:
        choice = fb_integer(type, 0, 2, tag == TAG_DATE);
        known = choice >= 0 && choice <= (tag == TAG_DATE ? 1 : 2);
        if (known) f->type += (unsigned)choice;
        break;
    case TAG_DECIMAL:
        f->precision = (int32_t)fb_integer(type, 0, 4, 0);
        f->scale = (int32_t)fb_integer(type, 1, 4, 0);
        return import_set_decimal(f, e, (int32_t)fb_integer(type, 2, 4, 128), in->err);
    case TAG_TIME:
        f->unit = (time_unit)fb_integer(type, 0, 2, UNIT_MILLI);
        choice = fb_integer(type, 1, 4, 32);
        known = choice == 32 || choice == 64;
        if (choice == 64) f->type = TYPE_TIME64;
        break;
    case TAG_TIMESTAMP:
        f->unit = (time_unit)fb_integer(type, 0, 2, UNIT_SECOND);
        TRY(take_text(in, type, 1, &zone));
        return zone.size ? import_copy_text(zone, "the time zone", &f->zone, in->err) : UPW_OK;
    case TAG_DURATION: f->unit = (time_unit)fb_integer(type, 0, 2, UNIT_MILLI); break;
    case TAG_MAP: f->keys_sorted = fb_integer(type, 0, 1, 0); break;
    case TAG_FIXED_BINARY:
    case TAG_FIXED_LIST: f->size = (int32_t)fb_integer(type, 0, 4, 0); break;
    default: break;
    }
    return known ? UPW_OK : FAIL(in->err, UPW_INVALID, "its type has an impossible width");
}

/* Sets the first type that has the tag. Its parameters may choose a later one. */
static upw_status decode_tag(int64_t tag, field *f, import_encoding *e, upw_error *err) {
    static const type_id viewed[] = {TYPE_BINARY, TYPE_STRING, TYPE_LIST, TYPE_LARGE_LIST};
    if (tag >= TAG_BINARY_VIEW && tag <= TAG_LARGE_LIST_VIEW) {
        f->type = viewed[tag - TAG_BINARY_VIEW];
        e->kind = tag >= TAG_LIST_VIEW ? IMPORT_LIST_VIEWS : IMPORT_VIEWS;
        return UPW_OK;
    }
    for (type_id type = TYPE_NULL; type <= TYPE_STRUCT; type++) {
        f->type = type;
        if (tag_of(type) == tag) return UPW_OK;
    }
    if (tag == TAG_INTERVAL || tag == TAG_UNION)
        return import_refuse_type(tag == TAG_UNION ? "union" : "interval", err);
    return FAIL(err, tag > 0 ? UPW_UNSUPPORTED : UPW_INVALID, "unknown Arrow type %d", (int)tag);
}

static upw_status decode_children(schema_decoder *in, fb_vector children, field *f,
                                  import_encoding *e, size_t depth);

static upw_status decode_type(schema_decoder *in, fb_table from, field *f, import_encoding *e,
                              size_t depth) {
    fb_table dictionary = fb_child(from, FIELD_DICTIONARY);
    if (dictionary.at) {
        fb_table index = fb_child(dictionary, ENCODING_INDEX_TYPE);
        e->dictionary_id = fb_integer(dictionary, ENCODING_ID, 8, 0);
        f->dictionary_ordered = fb_integer(dictionary, ENCODING_IS_ORDERED, 1, 0);
        TRY(import_wrap(f, &e, IMPORT_DICTIONARY, index.at ? decode_integer(index) : TYPE_INT32,
                        in->err));
    }
    int64_t tag = fb_integer(from, FIELD_TYPE_TAG, 1, 0);
    fb_vector children = fb_items(from, FIELD_CHILDREN, 4);
    TRY(ipc_check_metadata(from.reader, in->err));
    if (tag == TAG_RUNS) {
        if (children.count != 2) return FAIL(in->err, UPW_INVALID, "runs need two children");
        fb_table ends = fb_table_at(children, 0);
        bool integers = fb_integer(ends, FIELD_TYPE_TAG, 1, 0) == TAG_INT;
        TRY(import_wrap(f, &e, IMPORT_RUN_ENDS,
                        integers ? decode_integer(fb_child(ends, FIELD_TYPE)) : TYPE_NULL,
                        in->err));
        return decode_type(in, fb_table_at(children, 1), f, e, depth);
    }
    TRY(decode_tag(tag, f, e, in->err));
    TRY(decode_parameters(in, (type_tag)tag, fb_child(from, FIELD_TYPE), f, e));
    TRY(decode_children(in, children, f, e, depth));
    return import_finish_type(f, in->err);
}

static upw_status decode_field(schema_decoder *in, fb_table from, field *f, import_encoding *e,
                               size_t depth) {
    f->id = NO_FIELD_ID;
    f->nullable = fb_integer(from, FIELD_NULLABLE, 1, 0);
    slice name;
    TRY(take_text(in, from, FIELD_NAME, &name));
    TRY(import_copy_text(name, "a field's name", &f->name, in->err));
    upw_status rc = decode_metadata(in, fb_items(from, FIELD_METADATA, 4), f);
    if (rc == UPW_OK) rc = decode_type(in, from, f, e, depth);
    return import_name_field(rc, f->name, depth, in->err);
}

static upw_status decode_children(schema_decoder *in, fb_vector children, field *f,
                                  import_encoding *e, size_t depth) {
    TRY(import_add_children(f, e, children.count, depth, &in->fields, in->err));
    for (size_t i = 0; i < children.count; i++)
        TRY(decode_field(in, fb_table_at(children, i), &f->children[i], &e->children[i],
                         depth + 1));
    return UPW_OK;
}

upw_status ipc_decode_schema(fb_table table, import_schema *out, upw_error *err) {
    *out = (import_schema){0};
    if (!table.at) return FAIL(err, UPW_INVALID, "the schema is missing");
    if (fb_integer(table, SCHEMA_ENDIANNESS, 2, 0))
        return FAIL(err, UPW_UNSUPPORTED, "big-endian data is not supported");
    schema_decoder in = {.text_left = 16 * table.reader->data.size + (1 << 20), .err = err};
    upw_status rc;
    CHECK(schema_new(&out->schema, err));
    CHECK(decode_metadata(&in, fb_items(table, SCHEMA_METADATA, 4), &out->schema->root));
    CHECK(
        decode_children(&in, fb_items(table, SCHEMA_FIELDS, 4), &out->schema->root, &out->root, 0));
    CHECK(ipc_check_metadata(table.reader, err));
done:
    if (rc != UPW_OK) import_schema_free(out);
    return rc;
}
