#include "lance/file/deflate.h"

#include <lz4.h>
#define ZSTD_STATIC_LINKING_ONLY /* For a context that uses our allocator. */
#include <zstd.h>

static upw_status run_lz4(slice data, bytes *to, upw_error *err) {
    int most = LZ4_compressBound((int)data.size);
    TRY(bytes_reserve(to, 4 + (size_t)most, err));
    uint8_t *end = to->data + to->size;
    store_u32(end, (uint32_t)data.size);
    int size = LZ4_compress_default((const char *)data.data, (char *)end + 4, (int)data.size, most);
    ASSERT(size > 0);
    to->size += 4 + (size_t)size;
    return UPW_OK;
}

static void *zstd_allocate(void *context, size_t size) {
    (void)context;
    return mem_alloc(size, 1);
}

static void zstd_release(void *context, void *memory) {
    (void)context;
    mem_free(memory);
}

static upw_status run_zstd(deflater *d, int level, slice data, bytes *to, upw_error *err) {
    if (!d->zstd)
        d->zstd = ZSTD_createCCtx_advanced((ZSTD_customMem){zstd_allocate, zstd_release, NULL});
    if (!d->zstd) return FAIL_MEMORY(err);
    size_t most = ZSTD_compressBound(data.size);
    TRY(bytes_reserve(to, 8 + most, err));
    uint8_t *end = to->data + to->size;
    store_u64(end, data.size);
    size_t size = ZSTD_compressCCtx(d->zstd, end + 8, most, data.data, data.size, level);
    if (ZSTD_isError(size)) return FAIL_MEMORY(err); /* There is room, and any level is taken. */
    to->size += 8 + size;
    return UPW_OK;
}

upw_status deflater_run(deflater *d, compression how, slice data, bytes *to, upw_error *err) {
    if (how.scheme == SCHEME_NONE) return bytes_append(to, data.data, data.size, err);
    return how.scheme == SCHEME_LZ4 ? run_lz4(data, to, err)
                                    : run_zstd(d, how.level, data, to, err);
}

void deflater_free(deflater *d) {
    ZSTD_freeCCtx(d->zstd);
    d->zstd = NULL;
}
