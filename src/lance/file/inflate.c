#include "lance/file/inflate.h"

#include <lz4.h>
#define ZSTD_STATIC_LINKING_ONLY /* For a context that uses our allocator. */
#include <zstd.h>

/* The most that a byte can stand for. A larger claim is refused before room is made for it. */
enum { LZ4_MAX_RATIO = 255, ZSTD_MAX_RATIO = 1 << 15 };

static upw_status damaged(const char *scheme, upw_error *err) {
    return FAIL(err, UPW_CORRUPT, "a buffer compressed with %s is damaged", scheme);
}

static upw_status run_lz4(inflater *in, slice data, upw_error *err) {
    if (data.size < 4 || data.size > INT32_MAX) return damaged("LZ4", err);
    uint32_t size = load_u32(data.data);
    if (size > INT32_MAX || size / LZ4_MAX_RATIO > data.size) return damaged("LZ4", err);
    TRY(bytes_reserve(&in->plain, size, err));
    if (size && LZ4_decompress_safe((const char *)data.data + 4, (char *)in->plain.data,
                                    (int)data.size - 4, (int)size) != (int)size)
        return damaged("LZ4", err);
    in->plain.size = size;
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

static bool starts_frame(slice data, size_t at) {
    return data.size >= at + 4 && load_u32(data.data + at) == ZSTD_MAGICNUMBER;
}

static upw_status run_zstd(inflater *in, slice data, upw_error *err) {
    bool has_size = starts_frame(data, 8);
    if (!has_size && !starts_frame(data, 0)) return damaged("zstd", err);
    uint64_t size = has_size ? load_u64(data.data) : ZSTD_decompressBound(data.data, data.size);
    if (has_size) data = slice_of(data.data + 8, data.size - 8);
    if (size > ZSTD_decompressBound(data.data, data.size) || size / ZSTD_MAX_RATIO > data.size)
        return damaged("zstd", err);
    if (!in->zstd)
        in->zstd = ZSTD_createDCtx_advanced((ZSTD_customMem){zstd_allocate, zstd_release, NULL});
    if (!in->zstd) return FAIL_MEMORY(err);
    TRY(bytes_reserve(&in->plain, size, err));
    size_t got = ZSTD_decompressDCtx(in->zstd, in->plain.data, size, data.data, data.size);
    if (ZSTD_isError(got) || (has_size && got != size)) return damaged("zstd", err);
    in->plain.size = got;
    return UPW_OK;
}

upw_status inflater_run(inflater *in, compression_scheme scheme, slice *data, upw_error *err) {
    if (scheme == SCHEME_NONE) return UPW_OK;
    in->plain.size = 0;
    if (data->size == 0)
        TRY(bytes_reserve(&in->plain, 0, err));
    else
        TRY(scheme == SCHEME_LZ4 ? run_lz4(in, *data, err) : run_zstd(in, *data, err));
    *data = bytes_slice(&in->plain);
    return UPW_OK;
}

void inflater_free(inflater *in) {
    ZSTD_freeDCtx(in->zstd);
    bytes_free(&in->plain);
    in->zstd = NULL;
}

const char *compression_prefix(compression_scheme scheme) {
    return scheme == SCHEME_LZ4 ? "lz4 " : scheme == SCHEME_ZSTD ? "zstd " : "";
}
