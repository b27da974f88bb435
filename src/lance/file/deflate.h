/* General compression, framed as Lance frames it. inflate.h undoes it. */
#ifndef UPW_LANCE_FILE_DEFLATE_H
#define UPW_LANCE_FILE_DEFLATE_H

#include "lance/file/inflate.h"

typedef struct compression {
    compression_scheme scheme;
    int level; /* For zstd; 0 is its default. */
} compression;

/* Zeroed is ready. */
typedef struct deflater {
    struct ZSTD_CCtx_s *zstd;
} deflater;

/* Appends the data, compressed if there is a scheme. With one it has less than 1 GiB. */
STATUS deflater_run(deflater *d, compression how, slice data, bytes *to, upw_error *err);
void deflater_free(deflater *d);

#endif
