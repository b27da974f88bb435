#include "arrow/extension.h"

#include "arrow/conform.h"

bool field_has_extension(const field *f, const char *name) {
    const char *extension = metadata_get(&f->meta, EXTENSION_NAME_KEY);
    return extension && strcmp(extension, name) == 0;
}

/* The name that the extension has on the field's type, or NULL if it does not go with that type. */
static const char *extension_name(const field *f, extension_id extension) {
    if (f->dictionary_index != TYPE_NULL) return NULL;
    if (extension == EXTENSION_UUID)
        return f->type == TYPE_FIXED_BINARY && f->size == UUID_BYTES ? UPW_EXTENSION_UUID : NULL;
    if (f->type == TYPE_LARGE_BINARY) return JSONB_EXTENSION;
    return type_is_string(f->type) ? UPW_EXTENSION_JSON : NULL;
}

static bool is_labelled(const field *f, extension_id extension) {
    const char *name = extension_name(f, extension);
    return name && field_has_extension(f, name);
}

void field_recognise_extension(field *f) {
    if (!f->meta.count) return;
    if (is_labelled(f, EXTENSION_JSON)) f->extension = EXTENSION_JSON;
    if (is_labelled(f, EXTENSION_UUID)) f->extension = EXTENSION_UUID;
}

upw_status field_set_extension(field *f, extension_id extension, upw_error *err) {
    f->extension = extension;
    if (extension == EXTENSION_NONE) {
        metadata_remove(&f->meta, EXTENSION_NAME_KEY);
        metadata_remove(&f->meta, EXTENSION_METADATA_KEY);
        return UPW_OK;
    }
    const char *name = extension_name(f, extension);
    ASSERT(name);
    TRY(metadata_set(&f->meta, EXTENSION_NAME_KEY, slice_of_text(name), err));
    if (metadata_get(&f->meta, EXTENSION_METADATA_KEY)) return UPW_OK;
    return metadata_set(&f->meta, EXTENSION_METADATA_KEY, slice_of_text(""), err);
}

static bool holds(const field *f, bool (*wanted)(const field *)) {
    if (wanted(f)) return true;
    for (size_t i = 0; i < f->child_count; i++)
        if (holds(&f->children[i], wanted)) return true;
    return false;
}

static bool is_narrow_dictionary(const field *f) {
    return f->dictionary_index != TYPE_NULL &&
           field_width(&(field){.type = f->dictionary_index}) < sizeof(int32_t);
}

bool field_holds_json(const field *f) {
    return holds(f, field_is_json);
}

bool field_holds_jsonb(const field *f) {
    return holds(f, field_is_jsonb);
}

bool field_holds_narrow_dictionary(const field *f) {
    return holds(f, is_narrow_dictionary);
}

/* ---- Forms ---- */

static bool is_json_of_other_form(const field *f, field_form form) {
    return field_is_json(f) && field_is_jsonb(f) != (form == FORM_STORED);
}

/* The type of an expression has an extension, but no metadata to tell others of it. */
bool field_has_form(const field *f, field_form form) {
    if (is_narrow_dictionary(f) || is_json_of_other_form(f, form)) return false;
    if (f->extension != EXTENSION_NONE && !is_labelled(f, f->extension)) return false;
    for (size_t i = 0; i < f->child_count; i++)
        if (!field_has_form(&f->children[i], form)) return false;
    return true;
}

upw_status field_take_form(field *f, field_form form, upw_error *err) {
    if (is_narrow_dictionary(f)) f->dictionary_index = TYPE_INT32;
    if (is_json_of_other_form(f, form))
        f->type = form == FORM_STORED ? TYPE_LARGE_BINARY : TYPE_STRING;
    if (f->extension != EXTENSION_NONE && !is_labelled(f, f->extension))
        TRY(field_set_extension(f, f->extension, err));
    for (size_t i = 0; i < f->child_count; i++) TRY(field_take_form(&f->children[i], form, err));
    return UPW_OK;
}

static upw_status make_shown(const schema *s, schema **out, upw_error *err) {
    *out = (schema *)s;
    if (field_has_form(&s->root, FORM_SHOWN)) return UPW_OK;
    TRY(schema_copy(s, out, err));
    upw_status rc = field_take_form(&(*out)->root, FORM_SHOWN, err);
    if (rc != UPW_OK) schema_unref(*out);
    return rc;
}

upw_status schema_shown(const schema *s, const schema **out, upw_error *err) {
    _Atomic(schema *) *kept = &((schema *)s)->shown;
    schema *shown = atomic_load_explicit(kept, memory_order_acquire), *made;
    if (UNLIKELY(!shown)) {
        TRY(make_shown(s, &made, err));
        if (atomic_compare_exchange_strong(kept, &shown, made))
            shown = made;
        else if (made != s)
            schema_unref(made);
    }
    *out = shown;
    return UPW_OK;
}

upw_status batch_show(const schema *s, array **batch, upw_error *err) {
    const schema *shown;
    TRY(schema_shown(s, &shown, err));
    if (LIKELY(shown == s)) return UPW_OK;
    array *made;
    TRY(array_new_struct(s->root.child_count, (*batch)->length, &made, err));
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < made->child_count && rc == UPW_OK; i++)
        rc = array_cast_stored(&s->root.children[i], (*batch)->children[i],
                               &shown->root.children[i], &made->children[i], err);
    if (rc == UPW_OK) array_unref(*batch);
    return array_conclude(made, rc, batch);
}
