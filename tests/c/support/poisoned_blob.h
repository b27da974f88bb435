/* A blob like that of a sidecar on S3, whose blocks hold nonsense until they are asked for. Under
 * AddressSanitizer, reading one of them before that ends the test. */
#ifndef UPW_TESTS_POISONED_BLOB_H
#define UPW_TESTS_POISONED_BLOB_H

#include "store/blob.h"

/* What the blobs that share it have fetched. */
typedef struct blob_traffic {
    size_t round_trips, bytes;
    upw_status failure; /* Unless it is UPW_OK, every fetch fails with it. */
} blob_traffic;

/* Has a copy of `contents` after `offset` other bytes, which moves the edges of its blocks. */
blob *poisoned_blob_new(slice contents, size_t offset, blob_traffic *traffic);

#endif
