#include "base/json.h"

json_t *json_of_text(const char *text) {
    json_t *value = json_string(text);
    char *plain = value ? NULL : mem_strdup(text);
    if (!plain) return value;
    for (char *c = plain; *c; c++)
        if (*c & 0x80) *c = '?';
    value = json_string(plain);
    mem_free(plain);
    return value;
}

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
