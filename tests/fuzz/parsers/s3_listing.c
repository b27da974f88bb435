/* Any bytes as a page of a bucket's listing, and as the body of any other reply. */
#include "parsers.h"
#include "store/s3/xml.h"

void fuzz_s3_listing(slice input) {
    store_listing found = {0};
    char token[S3_TOKEN_BYTES];
    if (s3_read_listing(input, "", &found, token, NULL) == UPW_OK)
        for (size_t i = 0; i < found.count; i++)
            ASSERT(*found.at[i].name && !strchr(found.at[i].name, '/'));
    store_listing_free(&found);
    s3_summary summary;
    ASSERT(s3_read_summary(input, "ListBucketResult", &summary, NULL) == UPW_OK);
}
