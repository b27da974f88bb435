/* Lance's manifests, deletion files and shard manifests, S3's replies, and AWS's profiles and keys.
 */
#include "parsers/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static fuzzed *const parsers[] = {[METADATA_MANIFEST] = fuzz_manifest,
                                      [METADATA_DELETIONS] = fuzz_deletions,
                                      [METADATA_SHARD_MANIFEST] = fuzz_shard_manifest,
                                      [METADATA_S3_LISTING] = fuzz_s3_listing,
                                      [METADATA_AWS_PROFILE] = fuzz_aws_profile,
                                      [METADATA_AWS_KEYS] = fuzz_aws_keys};
    return fuzz_one_of(parsers, COUNT_OF(parsers), data, size);
}
