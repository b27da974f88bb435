#include "store/s3/protection.h"

#include <strings.h>
#include <zlib.h>

static digest_text compute_crc32(const slice *parts, size_t count) {
    uLong sum = 0;
    for (size_t i = 0; i < count; i++)
        if (parts[i].size) sum = crc32_z(sum, parts[i].data, parts[i].size);
    uint32_t big_endian = __builtin_bswap32((uint32_t)sum);
    return digest_in_base64(slice_of(&big_endian, sizeof big_endian));
}

static digest_text compute_sha256(const slice *parts, size_t count) {
    sha256_value sum = sha256_of(parts, count);
    return digest_in_base64(slice_of(sum.bytes, sizeof sum.bytes));
}

/* CRC32 is what AWS's own tools send, so it is the one that other stores have learnt. */
static const checksum_algorithm algorithms[] = {
    {"CRC32", "x-amz-checksum-crc32", "x-amz-checksum-algorithm: CRC32", compute_crc32},
    {"SHA256", "x-amz-checksum-sha256", "x-amz-checksum-algorithm: SHA256", compute_sha256},
};

static upw_status read_checksum(const storage_settings *s, s3_protection *out, upw_error *err) {
    const char *when = either(env_variable("AWS_REQUEST_CHECKSUM_CALCULATION"), "");
    const char *name = either(either(s->checksum_algorithm, env_variable("AWS_CHECKSUM_ALGORITHM")),
                              strcasecmp(when, "when_required") == 0 ? "none" : "crc32");
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if (strcasecmp(name, algorithms[i].name) == 0) out->checksum = &algorithms[i];
    if (out->checksum || strcasecmp(name, "none") == 0) return UPW_OK;
    return FAIL(err, UPW_INVALID, "checksum_algorithm takes crc32, sha256 or none");
}

static upw_status set_encryption(char **header, const char *suffix, const char *value,
                                 upw_error *err) {
    if (!value) return UPW_OK;
    *header = mem_format("x-amz-server-side-encryption%s: %s", suffix, value);
    return *header ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status read_encryption(const storage_settings *s, s3_protection *out, upw_error *err) {
    const char *key = either(s->sse_kms_key_id, env_variable("AWS_SSE_KMS_KEY_ID"));
    const char *kind =
        either(s->server_side_encryption, env_variable("AWS_SERVER_SIDE_ENCRYPTION"));
    if (key && !kind) kind = "aws:kms";
    if (kind && strcasecmp(kind, "sse-c") == 0)
        return FAIL(err, UPW_UNSUPPORTED,
                    "server_side_encryption with a key of your own (sse-c) is not supported");
    if (kind && !is_header_text(kind))
        return FAIL(err, UPW_INVALID,
                    "server_side_encryption takes a word such as AES256 or aws:kms");
    if (key && !is_header_text(key))
        return FAIL(err, UPW_INVALID, "sse_kms_key_id takes a key's id, alias or ARN");
    if (key && strncmp(kind, "aws:kms", 7) != 0)
        return FAIL(err, UPW_INVALID,
                    "sse_kms_key_id needs server_side_encryption to be aws:kms or aws:kms:dsse");
    int8_t enabled = setting_or_variable(s->sse_bucket_key_enabled, "AWS_SSE_BUCKET_KEY_ENABLED");
    const char *bucket_key = enabled < 0 ? NULL : enabled ? "true" : "false";
    TRY(set_encryption(&out->encryption[0], "", kind, err));
    TRY(set_encryption(&out->encryption[1], "-aws-kms-key-id", key, err));
    return set_encryption(&out->encryption[2], "-bucket-key-enabled", bucket_key, err);
}

upw_status s3_protection_read(const storage_settings *settings, s3_protection *out,
                              upw_error *err) {
    TRY(read_checksum(settings, out, err));
    return read_encryption(settings, out, err);
}

void s3_protection_free(s3_protection *p) {
    for (size_t i = 0; i < COUNT_OF(p->encryption); i++) mem_free(p->encryption[i]);
}
