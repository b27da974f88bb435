/* The scalar index's table of operations (index/kind.h). sections.h has its stored form. */
#include "index/kind.h"
#include "base/hash.h"
#include "base/json.h"
#include "expr/datum.h"
#include "index/scalar/inner_values.h"
#include "index/scalar/sections.h"
#include "index/scalar/summary.h"

/* An index up to this size is all head, since a further request would cost more. */
enum { SMALL_INDEX_BYTES = 64 << 10 };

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

static bool has_zones(const value_path *path, const field *f) {
    return !path->json.size && !is_list(f);
}

static size_t count_indexes(const value_path *path) {
    return path->json.size ? JSON_READINGS : 1;
}

static const field *type_of_values(const value_path *path, const field *f, json_reading reading) {
    return path->json.size ? json_reading_type(reading) : is_list(f) ? f->children : f;
}

static entry_rule rule_of(const value_path *path, const field *f) {
    if (has_zones(path, f)) return ONE_ENTRY_EACH;
    return path->json.size ? NULLS_MAY_LACK_ENTRIES : ANY_NUMBER_OF_ENTRIES;
}

static upw_status open_sections(const value_path *path, const field *f, blob *source,
                                built_index *index, upw_error *err) {
    scalar_sections s;
    TRY(scalar_sections_split(source, index->scalar_bytes, count_indexes(path), &s, err));
    index->is_outdated = s.is_outdated;
    if (has_zones(path, f) || s.is_outdated)
        TRY(zone_map_open(s.zones, f, index->rows, &index->zones, err));
    if (s.is_outdated)
        return scalar_index_open(s.indexes[0], f, index->rows, ONE_ENTRY_EACH, index->scalar, err);
    for (size_t i = 0; i < s.index_count; i++)
        if (s.indexes[i].size || has_zones(path, f))
            TRY(scalar_summary_open(s.summaries[i], source, s.indexes[i],
                                    type_of_values(path, f, i), index->rows, rule_of(path, f),
                                    &index->scalar[i], err));
    return UPW_OK;
}

/* `source` is NULL if the bytes are all ready. */
static upw_status open_bytes(const index_input *in, buffer *stored, size_t offset, blob *source,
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
    return built_index_conclude(index, open_sections(path, f, source, index, err), out);
}

static upw_status open_stored(const index_input *in, blob *stored, size_t offset, built_index **out,
                              upw_error *err) {
    return open_bytes(in, &stored->bytes, offset, stored, out, err);
}

/* ---- Building ---- */

/* Those that are NULL are empty. */
typedef struct built_sections {
    buffer *zones, *summaries[JSON_READINGS], *indexes[JSON_READINGS];
} built_sections;

static slice section_bytes(const buffer *section) {
    return section ? buffer_slice(section) : (slice){0};
}

static upw_status build_sorted(column *values, size_t rows, entry_rule rule, const uint32_t *owners,
                               const build_control *control, size_t at, built_sections *out,
                               upw_error *err) {
    if (rule == ONE_ENTRY_EACH) TRY(zone_map_build(values, &out->zones, err));
    TRY(scalar_index_build(values, rule, owners, control, &out->indexes[at], err));
    scalar_index index;
    slice stored = buffer_slice(out->indexes[at]);
    TRY(scalar_index_open(stored, values->field, rows, rule, &index, err));
    return scalar_summary_build(&index, stored, &out->summaries[at], err);
}

static upw_status build_inner(column *values, const value_path *path, json_reading reading,
                              const build_control *control, built_sections *out, upw_error *err) {
    upw_status rc;
    inner_values inner = {0};
    entry_rule rule = rule_of(path, value_path_field(path, values->field));
    CHECK(inner_values_gather(values, path, reading, control, &inner, err));
    if (inner.unusable) goto done;
    rc = build_sorted(&inner.column, values->rows, rule,
                      rule == ANY_NUMBER_OF_ENTRIES ? inner.owners.at : NULL, NULL, reading, out,
                      err);
done:
    inner_values_free(&inner);
    return rc;
}

static upw_status build_stored(column *values, const value_path *path, const build_control *control,
                               buffer **out, upw_error *err) {
    upw_status rc = UPW_OK;
    built_sections built = {0};
    scalar_sections sections = {count_indexes(path)};
    for (size_t i = 0; i < sections.index_count; i++) {
        CHECK(
            !path->depth && has_zones(path, values->field)
                ? build_sorted(values, values->rows, ONE_ENTRY_EACH, NULL, control, i, &built, err)
                : build_inner(values, path, i, control, &built, err));
        sections.summaries[i] = section_bytes(built.summaries[i]);
        sections.indexes[i] = section_bytes(built.indexes[i]);
    }
    sections.zones = section_bytes(built.zones);
    rc = scalar_sections_join(&sections, out, err);
done:
    buffer_unref(built.zones);
    for (size_t i = 0; i < JSON_READINGS; i++) {
        buffer_unref(built.summaries[i]);
        buffer_unref(built.indexes[i]);
    }
    return rc;
}

static upw_status build(const index_input *in, built_index **out, upw_error *err) {
    buffer *stored;
    TRY(build_stored(in->values, &in->def->path, in->control, &stored, err));
    upw_status rc = open_bytes(in, stored, 0, NULL, out, err);
    buffer_unref(stored);
    return rc;
}

/* ---- Storing ---- */

static slice stored_form(const built_index *index) {
    return index->scalar_bytes;
}

static size_t head_bytes(const built_index *index) {
    slice stored = index->scalar_bytes;
    scalar_sections s;
    size_t count = count_indexes(&(value_path){.json = index->scalar_steps});
    if (stored.size <= SMALL_INDEX_BYTES) return stored.size;
    if (scalar_sections_split(NULL, stored, count, &s, NULL) != UPW_OK) return 0;
    return (size_t)(s.indexes[0].data - stored.data);
}

static size_t expected_head_bytes(const index_input *in) {
    enum { FENCE_BYTES = 64 }; /* With a text of a few words. */
    size_t head = zone_map_size(in->rows) + FENCE_BYTES * (size_t)sqrt(in->rows);
    return MAX(head, SMALL_INDEX_BYTES);
}

/* The same values always give the same bytes, so what has no check of its own is built again. */
static upw_status check(const built_index *index, const index_input *in, upw_error *err) {
    column *values = in->values;
    value_path path = {.json = index->scalar_steps};
    if (!value_path_locate(&path, values->field, index->scalar_field_id))
        return FAIL(err, UPW_CORRUPT, "the scalar index is not that of its column");
    if (!path.depth && index->zones.zones) {
        TRY(zone_map_check(&index->zones, values, err));
        TRY(scalar_index_check(index->scalar, values, err));
    }
    if (index->is_outdated) return UPW_OK;
    buffer *again;
    TRY(build_stored(values, &path, NULL, &again, err));
    bool same = slice_equal(buffer_slice(again), index->scalar_bytes);
    buffer_unref(again);
    return same ? UPW_OK : FAIL(err, UPW_CORRUPT, "the scalar index differs from its column");
}

static bool is_hot(const built_index *index) {
    return index->stored && is_often_missed(index->stored);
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
    .head_bytes = head_bytes,
    .expected_head_bytes = expected_head_bytes,
    .open = open_stored,
    .is_hot = is_hot,
    .check = check,
    .release = release,
};
