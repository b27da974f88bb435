#include "lance/data_file_ref.h"

#include "base/mem.h"

const char *file_version_name(file_version version) {
    static const char *const names[] = {"2.0", "2.1", "2.2"};
    return names[version];
}

upw_status data_file_ref_copy(const data_file_ref *from, data_file_ref *to, upw_error *err) {
    size_t list_bytes = from->field_count * sizeof(int32_t);
    *to = *from;
    to->path = mem_strdup(from->path);
    to->field_ids = mem_dup(from->field_ids, list_bytes);
    to->column_indices = mem_dup(from->column_indices, list_bytes);
    if (to->path && to->field_ids && to->column_indices) return UPW_OK;
    data_file_ref_free(to);
    return FAIL_MEMORY(err);
}

void data_file_ref_free(data_file_ref *file) {
    mem_free(file->path);
    mem_free(file->field_ids);
    mem_free(file->column_indices);
    *file = (data_file_ref){0};
}
