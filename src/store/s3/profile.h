/* Reads one profile from the text of ~/.aws/config or ~/.aws/credentials, with inih. */
#ifndef UPW_STORE_S3_PROFILE_H
#define UPW_STORE_S3_PROFILE_H

#include "base/buffer.h"

enum { PROFILE_LINE_BYTES = 20 << 10 }; /* Room for the longest session token that can be sent. */

/* Zeroed is empty. A value that is missing is NULL. */
typedef struct aws_profile {
    bool found; /* The profile has a section, perhaps an empty one. */
    char *key, *secret, *token, *region, *endpoint;
} aws_profile;

/* Takes the values under [NAME] and [profile NAME], in place of any that `p` has. Malformed lines
 * are skipped. A line of the profile that is too long is UPW_LIMIT. Free `p` whatever the outcome.
 */
STATUS aws_profile_parse(slice text, const char *name, aws_profile *p, upw_error *err);
void aws_profile_free(aws_profile *p);

#endif
