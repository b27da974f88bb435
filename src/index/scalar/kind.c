/* The scalar index's table of operations (index/kind.h).
 *
 * Its stored form is a row of sections. Each but the last follows its size, as a u64.
 *
 *   a column, or a struct's field   a zone map, and the sorted values
 *   a list                          the sorted items
 *   a path in JSON                  the sorted values for each json_reading
 *
 * In the last two, a section is empty if its values were unusable (inner_values.h). */
#include "index/kind.h"
#include "base/hash.h"
#include "base/json.h"
#include "expr/datum.h"
#include "index/scalar/inner_values.h"

enum { SIZE_BYTES = 8, MAX_SECTIONS = JSON_READINGS };

/* Raise it if a JSON function comes to give other answers, so that sidecars are built again. */
enum { JSON_READINGS_VERSION = 1 };

static bool is_list(const field *f) {
    return kind_of(f) == KIND_LIST;
}

static upw_status check_json_column(const field *f, upw_error *err) {
    if (field_is_jsonb(f)) return UPW_OK;
    if (field_is_json(f))
        return FAIL(err, UPW_INVALID,
                    "column '%s' still holds JSON as release 0.1.0 stored it; checkpoint the table "
                    "before you index a path in it",
                    f->name);
    return FAIL(err, UPW_INVALID, "column '%s' is %s, but an index on a path needs json", f->name,
                field_type_name(f).text);
}

static upw_status complete(index_def *def, const field *f, upw_error *err) {
    const json_steps *steps = &def->path.json;
    if (steps->size) {
        /* The fingerprints 0 and 1 are those of other scalar indexes and of zone maps. */
        def->fingerprint = hash_bytes(steps->bytes, steps->size, JSON_READINGS_VERSION) | 2;
        return check_json_column(f, err);
    }
    if (def->path.depth && field_is_json(f))
        return FAIL(err, UPW_INVALID, "field '%s' is json, so its index needs a path", f->name);
    bool of_items = is_list(f) && !field_is_vector(f) && !field_is_json(f->children);
    if (scalar_index_supports(of_items ? f->children : f)) return UPW_OK;
    return index_refuse_column(
        def, f, "booleans, numbers, dates, times, strings or binary, or a list of those", err);
}

/* catalog/index_defs.c reads the path back. */
static bool encode_options(const index_def *def, json_t *object) {
    if (!def->path.json.size) return true;
    bytes text = {0};
    bool done = json_steps_format(&def->path.json, &text, NULL) == UPW_OK &&
                json_object_set_new(object, "path", json_string((char *)text.data)) == 0;
    bytes_free(&text);
    return done;
}

/* ---- Opening ---- */

static size_t count_sections(const value_path *path, const field *f) {
    return path->json.size ? JSON_READINGS : is_list(f) ? 1 : 2;
}

static upw_status split_sections(slice rest, slice *sections, size_t count, upw_error *err) {
    for (size_t i = 0; i + 1 < count; i++) {
        if (rest.size < SIZE_BYTES || load_u64(rest.data) > rest.size - SIZE_BYTES)
            return FAIL(err, UPW_CORRUPT, "a scalar index is cut short");
        sections[i] = slice_of(rest.data + SIZE_BYTES, load_u64(rest.data));
        size_t used = SIZE_BYTES + sections[i].size;
        rest = slice_of(rest.data + used, rest.size - used);
    }
    sections[count - 1] = rest;
    return UPW_OK;
}

static upw_status open_sections(const value_path *path, const field *f, built_index *index,
                                upw_error *err) {
    slice sections[MAX_SECTIONS] = {0};
    size_t count = count_sections(path, f);
    TRY(split_sections(index->scalar_bytes, sections, count, err));
    if (!path->json.size && !is_list(f)) {
        TRY(zone_map_open(sections[0], f, index->rows, &index->zones, err));
        return scalar_index_open(sections[1], f, index->rows, ONE_ENTRY_EACH, index->scalar, err);
    }
    for (size_t i = 0; i < count; i++) {
        const field *type = is_list(f) ? f->children : json_reading_type(i);
        entry_rule rule = is_list(f) ? ANY_NUMBER_OF_ENTRIES : NULLS_MAY_LACK_ENTRIES;
        if (sections[i].size)
            TRY(scalar_index_open(sections[i], type, index->rows, rule, &index->scalar[i], err));
    }
    return UPW_OK;
}

static upw_status open_stored(const index_input *in, buffer *stored, size_t offset,
                              built_index **out, upw_error *err) {
    const value_path *path = &in->def->path;
    const field *f = value_path_field(path, in->values->field);
    built_index *index;
    TRY(built_index_new(&scalar_index_kind, &index, err));
    index->rows = in->rows;
    index->scalar_owner = buffer_ref(stored);
    index->scalar_bytes = slice_of(stored->data + offset, stored->size - offset);
    index->scalar_field_id = f->id;
    index->scalar_steps = path->json;
    return built_index_conclude(index, open_sections(path, f, index, err), out);
}

static upw_status open_sidecar(const index_input *in, blob *file, size_t offset, built_index **out,
                               upw_error *err) {
    TRY(blob_need_all(file, err));
    return open_stored(in, &file->bytes, offset, out, err);
}

/* ---- Building ---- */

static upw_status build_plain(column *values, const build_control *control, buffer **sections,
                              upw_error *err) {
    TRY(zone_map_build(values, &sections[0], err));
    return scalar_index_build(values, ONE_ENTRY_EACH, NULL, control, &sections[1], err);
}

/* For a field it gives both sections. */
static upw_status build_inner(column *values, const value_path *path, json_reading reading,
                              const build_control *control, buffer **sections, upw_error *err) {
    upw_status rc;
    inner_values inner = {0};
    CHECK(inner_values_gather(values, path, reading, control, &inner, err));
    if (inner.unusable) goto done;
    if (path->json.size)
        rc = scalar_index_build(&inner.column, NULLS_MAY_LACK_ENTRIES, NULL, NULL, sections, err);
    else if (is_list(value_path_field(path, values->field)))
        rc = scalar_index_build(&inner.column, ANY_NUMBER_OF_ENTRIES, inner.owners.at, NULL,
                                sections, err);
    else
        rc = build_plain(&inner.column, NULL, sections, err);
done:
    inner_values_free(&inner);
    return rc;
}

/* A section that is NULL is empty. */
static upw_status join_sections(buffer *const *sections, size_t count, buffer **out,
                                upw_error *err) {
    size_t total = (count - 1) * SIZE_BYTES;
    for (size_t i = 0; i < count; i++) total += sections[i] ? sections[i]->size : 0;
    TRY(buffer_new(total, out, err));
    uint8_t *to = (*out)->data;
    for (size_t i = 0; i < count; i++) {
        size_t size = sections[i] ? sections[i]->size : 0;
        if (i + 1 < count) {
            store_u64(to, size);
            to += SIZE_BYTES;
        }
        if (size) memcpy(to, sections[i]->data, size);
        to += size;
    }
    return UPW_OK;
}

static upw_status build_stored(column *values, const value_path *path, const build_control *control,
                               buffer **out, upw_error *err) {
    upw_status rc = UPW_OK;
    buffer *sections[MAX_SECTIONS] = {0};
    const field *f = value_path_field(path, values->field);
    if (!path->depth && !path->json.size && !is_list(f))
        CHECK(build_plain(values, control, sections, err));
    else
        for (size_t i = 0; i < (path->json.size ? JSON_READINGS : 1); i++)
            CHECK(build_inner(values, path, i, control, &sections[i], err));
    rc = join_sections(sections, count_sections(path, f), out, err);
done:
    for (size_t i = 0; i < MAX_SECTIONS; i++) buffer_unref(sections[i]);
    return rc;
}

static upw_status build(const index_input *in, built_index **out, upw_error *err) {
    buffer *stored;
    TRY(build_stored(in->values, &in->def->path, in->control, &stored, err));
    upw_status rc = open_stored(in, stored, 0, out, err);
    buffer_unref(stored);
    return rc;
}

static slice stored_form(const built_index *index) {
    return index->scalar_bytes;
}

/* The same values always give the same bytes, so an index within a column is built again. */
static upw_status check(const built_index *index, const index_input *in, upw_error *err) {
    column *values = in->values;
    value_path path = {.json = index->scalar_steps};
    if (!value_path_locate(&path, values->field, index->scalar_field_id))
        return FAIL(err, UPW_CORRUPT, "the scalar index is not that of its column");
    if (!path.depth && index->zones.zones) {
        TRY(zone_map_check(&index->zones, values, err));
        return scalar_index_check(index->scalar, values, err);
    }
    buffer *again;
    TRY(build_stored(values, &path, NULL, &again, err));
    bool same = slice_equal(buffer_slice(again), index->scalar_bytes);
    buffer_unref(again);
    return same ? UPW_OK : FAIL(err, UPW_CORRUPT, "the scalar index differs from its column");
}

static void release(built_index *index) {
    buffer_unref(index->scalar_owner);
}

const index_kind scalar_index_kind = {
    .type = UPW_INDEX_SCALAR,
    .name = "scalar",
    .complete = complete,
    .encode_options = encode_options,
    .build = build,
    .stored_form = stored_form,
    .open = open_sidecar,
    .check = check,
    .release = release,
};
