/* Where a bucket is, and who asks: from the storage settings, then AWS's variables, then its shared
 * files. Nothing here uses the network, and no message repeats a credential. */
#ifndef UPW_STORE_S3_ACCOUNT_H
#define UPW_STORE_S3_ACCOUNT_H

#include "base/buffer.h"
#include "store/settings.h"

/* Immutable. */
typedef struct s3_account {
    refcount refs;
    char *bucket;
    char *endpoint; /* NULL for AWS. */
    bool virtual_hosted;
    char *url; /* Of the bucket, with no slash at its end. */
    char *region;
    bool region_is_guess;
    char *key, *secret, *token; /* All NULL if requests go unsigned. */
    char *profile;              /* NULL unless those came from a file. */
} s3_account;

STATUS s3_account_new(slice bucket, const storage_settings *settings, s3_account **out,
                      upw_error *err);
/* A copy with the credentials that its profile has by now, and in `region` unless that is NULL. */
STATUS s3_account_refresh(const s3_account *from, const char *region, s3_account **out,
                          upw_error *err);
s3_account *s3_account_ref(s3_account *a);
void s3_account_unref(s3_account *a);

/* Whether the text can stand in a header as it is. */
bool is_header_text(const char *text);
/* An environment variable, or NULL if it is unset or empty. */
const char *env_variable(const char *name);

#endif
