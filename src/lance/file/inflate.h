/* Lance's general compression. LZ4 is a u32 plain size and a raw block; zstd is a u64 plain size
 * and a frame, or in early files the frame alone. */
#ifndef UPW_LANCE_FILE_INFLATE_H
#define UPW_LANCE_FILE_INFLATE_H

#include "base/buffer.h"

typedef enum { SCHEME_NONE, SCHEME_LZ4, SCHEME_ZSTD } compression_scheme;

/* What is reused from one buffer to the next. Zeroed is ready. */
typedef struct inflater {
    struct ZSTD_DCtx_s *zstd;
    bytes plain;
} inflater;

/* Replaces `data` by its plain form, which lasts until the next call. */
STATUS inflater_run(inflater *in, compression_scheme scheme, slice *data, upw_error *err);
void inflater_free(inflater *in);
/* "lz4 " or "zstd ", or "" for none. */
const char *compression_prefix(compression_scheme scheme);

#endif
