/* Any bytes as AWS's config file. */
#include "parsers.h"
#include "store/s3/profile.h"

void fuzz_aws_profile(slice input) {
    aws_profile p = {0};
    upw_status rc = aws_profile_parse(input, "a", &p, NULL);
    ASSERT(rc == UPW_OK || rc == UPW_LIMIT);
    ASSERT(!p.key || (p.found && *p.key && !strchr(p.key, '\n')));
    aws_profile_free(&p);
}
