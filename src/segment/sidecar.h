/* The files that hold our indexes. They are derived data, so they are never synced, and one that
 * is missing, damaged or made for other rows is simply built again.
 *
 *   0   "UPWELLSC"
 *   8   u32 format version, u32 zero
 *   16  u64 identity: a hash of the data file, field and options that it was built from
 *   24  u64 payload size
 *   32  u64 head size: how many of the file's first bytes the next field covers; zeros up to 56
 *   56  u64 a checksum of those, but for itself
 *   64  the payload
 *       a checksum for each block of all the above (store/blob.h)
 *
 * The blocks' checksums lie at the far end, so with them alone opening would take a second round
 * trip. Release 0.1.0 wrote no head, and ignores it.
 *
 * A base fragment's are _upwell/sidecars/OWNER.KIND-IDENTITY, where OWNER is sidecar_owner of the
 * data file's name. An SSTable's are upwell.KIND-IDENTITY in its directory. */
#ifndef UPW_SEGMENT_SIDECAR_H
#define UPW_SEGMENT_SIDECAR_H

#include "store/store.h"

#define SIDECAR_DIRECTORY "_upwell/sidecars"
#define SIDECAR_MAGIC "UPWELLSC"
enum { SIDECAR_HEADER_BYTES = 64 };

typedef struct sidecar_name {
    store_path path;
    uint64_t identity;
} sidecar_name;

/* It is written as 16 hexadecimal digits. */
uint64_t sidecar_owner(const char *data_file);

/* The payload's first `head_bytes` are what every reader needs. */
STATUS sidecar_write(store *st, const sidecar_name *name, slice payload, size_t head_bytes,
                     upw_error *err);
/* Maps it. The payload runs from SIDECAR_HEADER_BYTES to the blob's end, and is verified as
 * blob_need asks for it. UPW_NOT_FOUND or UPW_CORRUPT mean that it must be built. An identity of 0
 * accepts any. The head is fetched too, by the same request if it is no larger than expected. */
STATUS sidecar_open(store *st, const sidecar_name *name, size_t expected_head_bytes, blob **out,
                    upw_error *err);

/* Whether a failure of sidecar_open, or of what reads the payload, says that the sidecar is of no
 * use. Any other, such as a store that cannot be reached, says nothing of it, and is reported. */
static inline bool sidecar_is_lost(upw_status rc) {
    return rc == UPW_NOT_FOUND || rc == UPW_CORRUPT || rc == UPW_EXPIRED;
}

#endif
