#include "api/json_output.h"

#include "base/mem.h"

upw_status json_push(json_t *list, json_t *value, upw_error *err) {
    return json_array_append_new(list, value) == 0 ? UPW_OK : FAIL_MEMORY(err);
}

upw_status json_hand_out(json_t *value, char **out, upw_error *err) {
    size_t size = value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
    char *text = size ? mem_zalloc(size + 1, 1) : NULL;
    bool written = text && json_dumpb(value, text, size, JSON_COMPACT) == size;
    json_decref(value);
    if (!written) {
        mem_free(text);
        return FAIL_MEMORY(err);
    }
    *out = text;
    return UPW_OK;
}
