/* The storage settings of upw_open_options, checked. docs/s3.md describes them. */
#ifndef UPW_STORE_SETTINGS_H
#define UPW_STORE_SETTINGS_H

#include "base/error.h"

/* Text is borrowed, and NULL unless it was given. The rest has its default. */
typedef struct storage_settings {
    const char *endpoint, *region, *profile;
    const char *access_key_id, *secret_access_key, *session_token;
    const char *web_identity_token_file, *role_arn, *role_session_name, *sts_endpoint;
    const char *server_side_encryption, *sse_kms_key_id, *checksum_algorithm;
    const char *ca_file, *proxy_url, *cache_directory;
    int8_t allow_http, virtual_hosted, sse_bucket_key_enabled; /* -1 unless given. */
    int8_t skip_signature, allow_invalid_certificates;
    uint64_t connect_timeout_ms, timeout_ms, retry_timeout_ms, max_retries, cache_bytes;
} storage_settings;

/* Refuses an unknown key or a malformed value. No message repeats the value of a text setting. */
STATUS storage_settings_read(const upw_setting *given, size_t count, storage_settings *out,
                             upw_error *err);
/* 1 for true, 0 for false, and -1 for any other word. */
int8_t truth_of_word(const char *word);

#endif
