/* Where a bucket is: from the storage settings, then AWS's variables, then the profile. */
#ifndef UPW_STORE_S3_ACCOUNT_H
#define UPW_STORE_S3_ACCOUNT_H

#include "store/s3/environment.h"
#include "store/s3/profile.h"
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
} s3_account;

STATUS s3_account_new(slice bucket, const storage_settings *settings, const aws_profile *profile,
                      s3_account **out, upw_error *err);
/* A copy in another region. */
STATUS s3_account_move(const s3_account *from, const char *region, s3_account **out,
                       upw_error *err);
s3_account *s3_account_ref(s3_account *a);
void s3_account_unref(s3_account *a);

#endif
