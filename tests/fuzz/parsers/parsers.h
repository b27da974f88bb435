/* The parsers that share a fuzz target. An input's first byte picks one, by the numbers below, and
 * the rest is what it reads. */
#ifndef UPW_FUZZ_PARSERS_H
#define UPW_FUZZ_PARSERS_H

#include "base/buffer.h"

enum { ARROW_IPC, ARROW_WAL_ENTRY };
enum {
    METADATA_MANIFEST,
    METADATA_DELETIONS,
    METADATA_SHARD_MANIFEST,
    METADATA_S3_LISTING,
    METADATA_AWS_PROFILE,
    METADATA_AWS_KEYS
};
enum {
    SIDECAR_CONTAINER,
    SIDECAR_SCALAR,
    SIDECAR_TEXT,
    SIDECAR_VECTOR,
    SIDECAR_BASELINE,
    SIDECAR_SCALAR_SECTIONS,
    SIDECAR_KILL_LIST
};
enum { SCALAR_SIDECAR_ROWS = 1500 }; /* Enough for the values to be in groups. */
enum { LANGUAGE_SQL, LANGUAGE_TEXT_QUERY, LANGUAGE_TYPE };
enum { JSON_TEXT, JSON_STORED, JSON_PATH };

typedef void fuzzed(slice input);

fuzzed fuzz_arrow_ipc, fuzz_wal_entry;
fuzzed fuzz_manifest, fuzz_deletions, fuzz_shard_manifest, fuzz_s3_listing;
fuzzed fuzz_aws_profile, fuzz_aws_keys;
fuzzed fuzz_sidecar_container, fuzz_scalar_index, fuzz_text_part, fuzz_vector_index, fuzz_baseline;
fuzzed fuzz_scalar_sections, fuzz_kill_list;
fuzzed fuzz_expr, fuzz_text_query, fuzz_type_text;
fuzzed fuzz_json_text, fuzz_jsonb, fuzz_json_path;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The parser gets a copy, which is aligned as a stored file is. */
static inline int fuzz_one_of(fuzzed *const *parsers, size_t count, const uint8_t *data,
                              size_t size) {
    if (!size) return 0;
    uint8_t *copy = mem_dup(data + 1, size - 1);
    ASSERT(copy);
    parsers[data[0] % count](slice_of(copy, size - 1));
    mem_free(copy);
    return 0;
}

#endif
