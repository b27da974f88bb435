#include "api/options.h"

#include "base/buffer.h"

enum { MAX_STRUCT_BYTES = 4096 };

upw_status options_read(const void *given, void *into, size_t size, const char *name,
                        upw_error *err) {
    memset(into, 0, size);
    if (!given) return UPW_OK;
    size_t declared = load_u32(given);
    if (declared < sizeof(uint32_t) || declared > MAX_STRUCT_BYTES)
        return FAIL(err, UPW_INVALID,
                    "`%s` has a struct_size of %zu; set it to the struct's sizeof", name, declared);
    for (size_t i = size; i < declared; i++)
        if (((const uint8_t *)given)[i])
            return FAIL(err, UPW_UNSUPPORTED,
                        "`%s` sets an option that Upwell " UPW_VERSION " does not have", name);
    memcpy(into, given, MIN(declared, size));
    return UPW_OK;
}

void result_write(void *given, const void *from, size_t size) {
    if (!given) return;
    size_t skip = sizeof(uint32_t), end = MIN(load_u32(given), size);
    if (end > skip) memcpy((uint8_t *)given + skip, (const uint8_t *)from + skip, end - skip);
}
