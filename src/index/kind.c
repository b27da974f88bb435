#include "index/kind.h"

static const index_kind *const kinds[] = {&vector_index_kind, &text_index_kind, &scalar_index_kind};

const index_kind *index_kind_of(upw_index_type type) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i]->type == type) return kinds[i];
    return NULL;
}

const index_kind *index_kind_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i]->name, name) == 0) return kinds[i];
    return NULL;
}

upw_status index_refuse_column(const index_def *def, const field *f, const char *needed,
                               upw_error *err) {
    return FAIL(err, UPW_INVALID, "column '%s' is %s, but a %s index needs %s", f->name,
                field_type_name(f).text, index_type_name(def->type), needed);
}

upw_status built_index_new_list(const index_kind *kind, size_t part_count, built_index **out,
                                upw_error *err) {
    built_index *index = mem_zalloc(1, sizeof *index + part_count * sizeof(built_index *));
    if (!index) return FAIL_MEMORY(err);
    refs_init(&index->refs);
    index->kind = kind;
    index->part_count = part_count;
    *out = index;
    return UPW_OK;
}

upw_status built_index_new(const index_kind *kind, built_index **out, upw_error *err) {
    TRY(built_index_new_list(kind, 1, out, err));
    (*out)->parts[0] = *out;
    return UPW_OK;
}

upw_status built_index_conclude(built_index *index, upw_status rc, built_index **out) {
    if (rc == UPW_OK)
        *out = index;
    else
        built_index_unref(index);
    return rc;
}

upw_status built_index_load(const built_index *index, upw_error *err) {
    for (size_t i = 0; index && i < index->part_count; i++)
        if (index->parts[i]->stored) TRY(blob_need_all(index->parts[i]->stored, err));
    return UPW_OK;
}

built_index *built_index_ref(const built_index *index) {
    built_index *shared = (built_index *)index;
    if (shared) refs_add(&shared->refs);
    return shared;
}

void built_index_unref(const built_index *index) {
    built_index *owned = (built_index *)index;
    if (!owned || !refs_drop(&owned->refs)) return;
    if (owned->part_count == 1)
        owned->kind->release(owned);
    else
        for (size_t i = 0; i < owned->part_count; i++) built_index_unref(owned->parts[i]);
    blob_unref(owned->stored);
    mem_free(owned);
}
