#include "base/json.h"

upw_status json_to_text(json_t *value, char **out, upw_error *err) {
    size_t size = value ? json_dumpb(value, NULL, 0, 0) : 0;
    char *text = size ? mem_alloc(size + 1, 1) : NULL;
    bool written = text && json_dumpb(value, text, size, 0) == size;
    json_decref(value);
    if (!written) {
        mem_free(text);
        return FAIL_MEMORY(err);
    }
    text[size] = '\0';
    *out = text;
    return UPW_OK;
}
