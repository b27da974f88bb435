/* Each exported struct owns one allocation, which holds its children's structs but nothing that
 * they point to. A child that was moved out therefore outlives its parent. */
#include "arrow/cdata.h"
#include "arrow/cdata_format.h"
#include "arrow/dictionary.h"
#include "arrow/number.h"

static void release_schema(struct ArrowSchema *s) {
    for (int64_t i = 0; i < s->n_children; i++)
        if (s->children[i]->release) s->children[i]->release(s->children[i]);
    if (s->dictionary && s->dictionary->release) s->dictionary->release(s->dictionary);
    mem_free(s->private_data);
    s->release = NULL;
}

static char *put_number(char *to, const char *before, int32_t number) {
    to = stpcpy(to, before);
    return to + format_int(number, to);
}

/* Returns the end, after the NUL. */
static char *put_format(char *to, const field *f) {
    to = stpcpy(to, cdata_format_prefix(f->type));
    if (f->type == TYPE_FIXED_BINARY || f->type == TYPE_FIXED_LIST)
        to = put_number(to, "", f->size);
    if (type_is_decimal(f->type)) to = put_number(put_number(to, "", f->precision), ",", f->scale);
    if (f->type == TYPE_DECIMAL256) to = stpcpy(to, ",256");
    if (f->type >= TYPE_TIME32 && f->type <= TYPE_DURATION) *to++ = CDATA_UNITS[f->unit];
    if (f->type == TYPE_TIMESTAMP) to = stpcpy(stpcpy(to, ":"), f->zone ? f->zone : "");
    *to = '\0';
    return to + 1;
}

static size_t metadata_size(const metadata *m) {
    size_t size = 4;
    for (size_t i = 0; i < m->count; i++) size += 8 + strlen(m->at[i].key) + m->at[i].value_size;
    return size;
}

static char *put_sized(char *to, const char *data, size_t size) {
    store_u32(to, (uint32_t)size);
    memcpy(to + 4, data, size);
    return to + 4 + size;
}

static char *put_metadata(char *to, const metadata *m) {
    store_u32(to, (uint32_t)m->count);
    to += 4;
    for (size_t i = 0; i < m->count; i++) {
        to = put_sized(to, m->at[i].key, strlen(m->at[i].key));
        to = put_sized(to, m->at[i].value, m->at[i].value_size);
    }
    return to;
}

/* Leaves the children, and one more struct if `dictionary`, marked as released. */
static upw_status start_schema(const field *f, bool dictionary, struct ArrowSchema *out,
                               upw_error *err) {
    enum { FORMAT_BYTES = 2 * NUMBER_TEXT_BYTES };
    const char *name = f->name ? f->name : "";
    size_t inner = f->child_count + dictionary;
    size_t text_bytes =
        metadata_size(&f->meta) + FORMAT_BYTES + strlen(name) + (f->zone ? strlen(f->zone) : 0);
    struct ArrowSchema *structs =
        mem_alloc(1, inner * (sizeof *structs + sizeof(void *)) + text_bytes);
    if (!structs) return FAIL_MEMORY(err);
    struct ArrowSchema **pointers = (struct ArrowSchema **)(structs + inner);
    for (size_t i = 0; i < inner; i++) {
        structs[i].release = NULL;
        pointers[i] = &structs[i];
    }
    char *meta = (char *)(pointers + inner), *format = put_metadata(meta, &f->meta);
    *out = (struct ArrowSchema){
        .format = format,
        .name = memcpy(put_format(format, f), name, strlen(name) + 1),
        .metadata = f->meta.count ? meta : NULL,
        .flags = (f->nullable ? ARROW_FLAG_NULLABLE : 0) |
                 (f->keys_sorted ? ARROW_FLAG_MAP_KEYS_SORTED : 0),
        .n_children = (int64_t)f->child_count,
        .children = pointers,
        .dictionary = dictionary ? &structs[f->child_count] : NULL,
        .release = release_schema,
        .private_data = structs,
    };
    return UPW_OK;
}

static upw_status fill_schema(const field *f, struct ArrowSchema *out, upw_error *err) {
    if (f->dictionary_index != TYPE_NULL) {
        field indices = {
            .name = f->name, .type = f->dictionary_index, .nullable = f->nullable, .meta = f->meta};
        field values = *f;
        values.name = NULL;
        values.nullable = true;
        values.meta = (metadata){0};
        values.dictionary_index = TYPE_NULL;
        TRY(start_schema(&indices, true, out, err));
        return fill_schema(&values, out->dictionary, err);
    }
    TRY(start_schema(f, false, out, err));
    for (size_t i = 0; i < f->child_count; i++)
        TRY(fill_schema(&f->children[i], out->children[i], err));
    return UPW_OK;
}

upw_status cdata_export_field(const field *f, struct ArrowSchema *out, upw_error *err) {
    out->release = NULL;
    upw_status rc = fill_schema(f, out, err);
    if (rc != UPW_OK && out->release) out->release(out);
    return rc;
}

/* It holds the buffers, not the array, so that a child that is moved out keeps no sibling alive. */
typedef struct exported {
    buffer *owners[3];
    const void *buffers[3];
    struct ArrowArray structs[]; /* Followed by a pointer to each. */
} exported;

static void release_array(struct ArrowArray *a) {
    for (int64_t i = 0; i < a->n_children; i++)
        if (a->children[i]->release) a->children[i]->release(a->children[i]);
    if (a->dictionary && a->dictionary->release) a->dictionary->release(a->dictionary);
    exported *own = a->private_data;
    for (size_t i = 0; i < COUNT_OF(own->owners); i++) buffer_unref(own->owners[i]);
    mem_free(own);
    a->release = NULL;
}

/* Leaves the children, and one more struct if `dictionary`, marked as released. */
static upw_status start_array(const array *a, bool dictionary, struct ArrowArray *out,
                              upw_error *err) {
    size_t inner = a->child_count + dictionary;
    exported *own = mem_alloc(1, sizeof *own + inner * (sizeof *own->structs + sizeof(void *)));
    if (!own) return FAIL_MEMORY(err);
    struct ArrowArray **pointers = (struct ArrowArray **)(own->structs + inner);
    for (size_t i = 0; i < inner; i++) {
        own->structs[i].release = NULL;
        pointers[i] = &own->structs[i];
    }
    for (size_t i = 0; i < COUNT_OF(own->owners); i++) own->owners[i] = buffer_ref(a->owners[i]);
    int64_t buffers = 0;
    if (a->type != TYPE_NULL) own->buffers[buffers++] = a->validity;
    if (a->offsets) own->buffers[buffers++] = a->offsets;
    if (a->type != TYPE_NULL && a->type < TYPE_LIST) own->buffers[buffers++] = a->values;
    *out = (struct ArrowArray){
        .length = (int64_t)a->length,
        .null_count = (int64_t)a->null_count,
        .n_buffers = buffers,
        .n_children = (int64_t)a->child_count,
        .buffers = own->buffers,
        .children = pointers,
        .dictionary = dictionary ? &own->structs[a->child_count] : NULL,
        .release = release_array,
        .private_data = own,
    };
    return UPW_OK;
}

static upw_status fill_array(const field *f, const array *a, struct ArrowArray *out,
                             upw_error *err);

static upw_status fill_plain(const field *f, const array *a, struct ArrowArray *out,
                             upw_error *err) {
    /* Items outside these rows would cost time in a dictionary, and use up its indices. */
    array *trimmed = NULL;
    if (layout_of(a->type) == LAYOUT_LIST && field_dictionary_count(f->children)) {
        TRY(array_rebase(a, &trimmed, err));
        a = trimmed;
    }
    upw_status rc = start_array(a, false, out, err);
    for (size_t i = 0; i < a->child_count && rc == UPW_OK; i++)
        rc = fill_array(&f->children[i], a->children[i], out->children[i], err);
    array_unref(trimmed);
    return rc;
}

static upw_status fill_array(const field *f, const array *a, struct ArrowArray *out,
                             upw_error *err) {
    if (f->dictionary_index == TYPE_NULL) return fill_plain(f, a, out, err);
    array *indices, *values;
    TRY(dictionary_encode(f, a, &indices, &values, err));
    upw_status rc;
    CHECK(start_array(indices, true, out, err));
    CHECK(fill_plain(f, values, out->dictionary, err));
done:
    array_unref(indices);
    array_unref(values);
    return rc;
}

upw_status cdata_export_array(const field *f, const array *a, struct ArrowArray *out,
                              upw_error *err) {
    out->release = NULL;
    upw_status rc = fill_array(f, a, out, err);
    if (rc != UPW_OK && out->release) out->release(out);
    return rc;
}
