/* How what is put is protected: by a checksum on its way, and by encryption once it is there. */
#ifndef UPW_STORE_S3_PROTECTION_H
#define UPW_STORE_S3_PROTECTION_H

#include "store/s3/digest.h"
#include "store/s3/http.h"

/* The server refuses a body that does not match its checksum. An upload in parts announces the
 * algorithm when it begins, and repeats each part's checksum when it is completed. */
typedef struct checksum_algorithm {
    const char *name;         /* As in <ChecksumCRC32>. */
    const char *header;       /* The name of the one that carries it. */
    const char *announcement; /* A whole header. */
    digest_text (*compute)(const slice *parts, size_t count);
} checksum_algorithm;

typedef struct s3_protection {
    const checksum_algorithm *checksum; /* Or NULL. */
    char *encryption[3];                /* Headers for new objects. Any may be NULL. */
} s3_protection;

/* `out` starts zeroed. Free it whatever the outcome. */
STATUS s3_protection_read(const storage_settings *settings, s3_protection *out, upw_error *err);
void s3_protection_free(s3_protection *p);

#endif
