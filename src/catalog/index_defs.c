/* A definition is a JSON object: "type", "field_id", "column_type", and the type's options. The id
 * and the type are those of the field that it covers, which may lie in a struct. */
#include "catalog/index_defs.h"

#include <jansson.h>
#include <stdlib.h>

#include "arrow/type_text.h"
#include "base/json.h"

/* The "type" of a scalar index that covers anything but a column's own values. Release 0.1.0 knows
 * no such type and leaves it alone, where it would take "scalar" for an index of the column. */
#define SCALAR_WITHIN_TYPE "scalar_within"

const index_def *index_defs_find(const index_defs *defs, upw_index_type type, size_t position) {
    for (size_t i = 0; i < defs->count; i++)
        if (defs->at[i].type == type && defs->at[i].column == position) return &defs->at[i];
    return NULL;
}

bool index_defs_are_rivals(const index_def *a, const index_def *b) {
    const json_steps *x = &a->path.json, *y = &b->path.json;
    return a->type == b->type && a->field_id == b->field_id &&
           slice_equal(slice_of(x->bytes, x->size), slice_of(y->bytes, y->size));
}

const index_def *index_defs_rival(const index_defs *defs, const index_def *def) {
    for (size_t i = 0; i < defs->count; i++)
        if (index_defs_are_rivals(&defs->at[i], def)) return &defs->at[i];
    return NULL;
}

const index_def *index_defs_named(const index_defs *defs, const char *name) {
    for (size_t i = 0; i < defs->count; i++)
        if (strcmp(defs->at[i].name, name) == 0) return &defs->at[i];
    return NULL;
}

upw_status index_def_complete(index_def *def, const field *f, upw_error *err) {
    const index_kind *kind = index_kind_of(def->type);
    f = value_path_field(&def->path, f);
    def->field_id = f->id;
    if (kind && def->type != UPW_INDEX_SCALAR && def->path.depth)
        return FAIL(err, UPW_UNSUPPORTED,
                    "'%s' is a field of a struct, which can have a scalar index but no %s index",
                    f->name, kind->name);
    if (kind) return kind->complete(def, f, err);
    return FAIL(err, UPW_INVALID, "the index type is %d, but must be vector, text or scalar",
                (int)def->type);
}

bool index_def_describe(const index_def *def, json_t *object) {
    const index_kind *kind = index_kind_of(def->type);
    return json_object_set_new(object, "type", json_string(kind->name)) == 0 &&
           (!kind->encode_options || kind->encode_options(def, object));
}

upw_status index_def_encode(const index_def *def, const field *f, char **out, upw_error *err) {
    f = value_path_field(&def->path, f);
    bool is_within =
        def->type == UPW_INDEX_SCALAR && (def->path.depth || def->path.json.size || f->child_count);
    json_t *object =
        json_pack("{si ss}", "field_id", (int)f->id, "column_type", field_type_name(f).text);
    if (index_def_describe(def, object) &&
        (!is_within || json_object_set_new(object, "type", json_string(SCALAR_WITHIN_TYPE)) == 0))
        return json_to_text(object, out, err);
    json_decref(object);
    return FAIL_MEMORY(err);
}

bool index_def_locate(index_def *def, const schema *s, int32_t field_id) {
    for (def->column = 0; def->column < s->root.child_count; def->column++)
        if (value_path_locate(&def->path, &s->root.children[def->column], field_id)) return true;
    return false;
}

typedef enum { USABLE, IRRELEVANT, UNREADABLE, OUT_OF_MEMORY } verdict;

static verdict verdict_of(upw_status rc) {
    return rc == UPW_OK ? USABLE : rc == UPW_NO_MEMORY ? OUT_OF_MEMORY : UNREADABLE;
}

static verdict decode(json_t *object, const schema *s, index_def *def) {
    const char *type, *column_type, *path = NULL;
    int id;
    if (!object || json_unpack(object, "{ss si ss s?s}", "type", &type, "field_id", &id,
                               "column_type", &column_type, "path", &path))
        return UNREADABLE;
    bool is_within = strcmp(type, SCALAR_WITHIN_TYPE) == 0, same_type;
    if (!index_def_locate(def, s, id) || (def->path.depth && !is_within)) return IRRELEVANT;
    const field *top = &s->root.children[def->column];
    upw_status rc =
        field_is_of_type(value_path_field(&def->path, top), column_type, &same_type, NULL);
    if (rc != UPW_OK) return verdict_of(rc);
    const index_kind *kind = is_within ? &scalar_index_kind : index_kind_named(type);
    if (!same_type || !kind) return IRRELEVANT;
    def->type = kind->type;
    if (kind->decode_options && !kind->decode_options(object, def)) return UNREADABLE;
    if (is_within && path) rc = json_steps_parse(path, &def->path.json, NULL);
    return verdict_of(rc == UPW_OK ? index_def_complete(def, top, NULL) : rc);
}

/* `*out` is NULL if the text is absent or is not JSON. */
static upw_status parse(const char *text, json_t **out, upw_error *err) {
    json_error_t problem = {0};
    *out = text ? json_loads(text, 0, &problem) : NULL;
    return json_error_code(&problem) == json_error_out_of_memory ? FAIL_MEMORY(err) : UPW_OK;
}

static bool is_maintained(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (listed && strcmp(listed, name) == 0) return true;
    }
    return !json_is_array(names);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const index_def *)a)->name, ((const index_def *)b)->name);
}

upw_status index_defs_finish(const manifest *m, index_defs *defs, upw_error *err) {
    json_t *maintained;
    TRY(parse(manifest_config(m, MAINTAINED_CONFIG_KEY), &maintained, err));
    for (size_t i = 0; i < defs->count; i++)
        defs->at[i].maintained = is_maintained(maintained, defs->at[i].name);
    json_decref(maintained);
    if (defs->count) qsort(defs->at, defs->count, sizeof *defs->at, compare_names);
    return UPW_OK;
}

upw_status index_defs_read(const manifest *m, index_defs *out, const char **unreadable,
                           upw_error *err) {
    const size_t prefix_size = strlen(INDEX_CONFIG_PREFIX);
    upw_status rc = UPW_OK;
    index_defs defs = {0};
    for (size_t i = 0; i < m->config_count; i++) {
        if (strncmp(m->config[i].key, INDEX_CONFIG_PREFIX, prefix_size) != 0) continue;
        index_def def = {.name = m->config[i].key + prefix_size};
        json_t *object;
        CHECK(parse(m->config[i].value, &object, err));
        verdict found = decode(object, m->schema, &def);
        json_decref(object);
        if (found == OUT_OF_MEMORY) CHECK(FAIL_MEMORY(err));
        if (found == UNREADABLE) *unreadable = def.name;
        if (found == USABLE) CHECK(VEC_PUSH(defs, def, err));
    }
    *out = defs;
    defs.at = NULL;
done:
    mem_free(defs.at);
    return rc;
}

upw_status index_defs_refuse_name(const index_defs *defs, const char *name, upw_error *err) {
    error_set(err, UPW_NOT_FOUND, "there is no index named '%s'", name);
    for (size_t i = 0; i < defs->count; i++)
        error_append(err, "%s '%s'", i ? "," : "; the table has", defs->at[i].name);
    return UPW_NOT_FOUND;
}
