#include "store/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum { TEXT, TRUTH, COUNT, TIME, SIZE } storage_setting_kind;

#define AT(member) offsetof(storage_settings, member)
static const struct {
    const char *key;
    storage_setting_kind kind;
    size_t offset;
} known[] = {
    {"endpoint", TEXT, AT(endpoint)},
    {"endpoint_url", TEXT, AT(endpoint)},
    {"region", TEXT, AT(region)},
    {"default_region", TEXT, AT(region)},
    {"profile", TEXT, AT(profile)},
    {"access_key_id", TEXT, AT(access_key_id)},
    {"secret_access_key", TEXT, AT(secret_access_key)},
    {"session_token", TEXT, AT(session_token)},
    {"token", TEXT, AT(session_token)},
    {"web_identity_token_file", TEXT, AT(web_identity_token_file)},
    {"role_arn", TEXT, AT(role_arn)},
    {"role_session_name", TEXT, AT(role_session_name)},
    {"endpoint_url_sts", TEXT, AT(sts_endpoint)},
    {"server_side_encryption", TEXT, AT(server_side_encryption)},
    {"sse_kms_key_id", TEXT, AT(sse_kms_key_id)},
    {"sse_bucket_key_enabled", TRUTH, AT(sse_bucket_key_enabled)},
    {"checksum_algorithm", TEXT, AT(checksum_algorithm)},
    {"ca_file", TEXT, AT(ca_file)},
    {"proxy_url", TEXT, AT(proxy_url)},
    {"cache_directory", TEXT, AT(cache_directory)},
    {"allow_http", TRUTH, AT(allow_http)},
    {"virtual_hosted_style_request", TRUTH, AT(virtual_hosted)},
    {"skip_signature", TRUTH, AT(skip_signature)},
    {"allow_invalid_certificates", TRUTH, AT(allow_invalid_certificates)},
    {"connect_timeout", TIME, AT(connect_timeout_ms)},
    {"timeout", TIME, AT(timeout_ms)},
    {"client_retry_timeout", TIME, AT(retry_timeout_ms)},
    {"client_max_retries", COUNT, AT(max_retries)},
    {"cache_size", SIZE, AT(cache_bytes)},
};

/* As in LanceDB, "aws_session_token", "SESSION_TOKEN" and "sessionToken" are one key. */
static bool spells(const char *given, const char *key) {
    if (strncasecmp(given, "aws", 3) == 0) given += 3;
    for (;; given++, key++) {
        given += *given == '_';
        key += *key == '_';
        if (strncasecmp(given, key, 1) != 0) return false;
        if (!*key) return true;
    }
}

int8_t truth_of_word(const char *word) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(word, words[i]) == 0) return (int8_t)(i % 2);
    return -1;
}

static bool read_amount(const char *text, storage_setting_kind kind, uint64_t *out) {
    static const struct {
        storage_setting_kind kind;
        const char *name;
        uint64_t worth;
    } units[] = {{COUNT, "", 1},
                 {TIME, "ms", 1},
                 {TIME, "", 1000},
                 {TIME, "s", 1000},
                 {TIME, "m", 60000},
                 {TIME, "h", 3600000},
                 {SIZE, "", 1},
                 {SIZE, "k", 1 << 10},
                 {SIZE, "m", 1 << 20},
                 {SIZE, "g", 1 << 30},
                 {SIZE, "t", UINT64_C(1) << 40}};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + (text[digits] == ' ');
    for (size_t i = 0; digits && digits <= 18 && i < COUNT_OF(units); i++)
        if (units[i].kind == kind && strcasecmp(unit, units[i].name) == 0)
            return !__builtin_mul_overflow(strtoull(text, NULL, 10), units[i].worth, out) &&
                   *out <= (kind == SIZE ? INT64_MAX : INT32_MAX);
    return false;
}

static upw_status read_setting(upw_setting given, storage_settings *out, upw_error *err) {
    static const char *const wanted[] = {[TRUTH] = "true or false",
                                         [COUNT] = "a whole number",
                                         [TIME] = "a time such as 500ms, 30s or 2m",
                                         [SIZE] = "a size such as 512M or 20G"};
    size_t i = 0;
    while (i < COUNT_OF(known) && !spells(given.key, known[i].key)) i++;
    if (i == COUNT_OF(known)) {
        error_set(err, UPW_INVALID, "there is no storage option \"%.60s\"; there are", given.key);
        for (i = 0; i < COUNT_OF(known); i++)
            if (!i || known[i].offset != known[i - 1].offset)
                error_append(err, "%s %s", i ? "," : "", known[i].key);
        return UPW_INVALID;
    }
    void *member = (char *)out + known[i].offset;
    if (known[i].kind == TEXT)
        *(const char **)member = *given.value ? given.value : NULL;
    else if (known[i].kind == TRUTH ? (*(int8_t *)member = truth_of_word(given.value)) < 0
                                    : !read_amount(given.value, known[i].kind, member))
        return FAIL(err, UPW_INVALID, "the storage option %s takes %s, not \"%.60s\"", known[i].key,
                    wanted[known[i].kind], given.value);
    return UPW_OK;
}

upw_status storage_settings_read(const upw_setting *given, size_t count, storage_settings *out,
                                 upw_error *err) {
    *out = (storage_settings){.allow_http = -1,
                              .virtual_hosted = -1,
                              .sse_bucket_key_enabled = -1,
                              .connect_timeout_ms = 5000,
                              .timeout_ms = 30000,
                              .retry_timeout_ms = 60000,
                              .max_retries = 10,
                              .cache_bytes = UINT64_C(10) << 30};
    for (size_t i = 0; i < count; i++) TRY(read_setting(given[i], out, err));
    return UPW_OK;
}
