#include "store/s3/auth/keys.h"

#include <time.h>

#include "base/json.h"
#include "store/s3/xml.h"

#define LATEST_SECONDS (INT64_MAX / 2 / NS_PER_SECOND)

static const char *place_text(char **at, const char *text) {
    if (!text) return NULL;
    const char *placed = *at;
    *at = stpcpy(*at, text) + 1;
    return placed;
}

upw_status aws_keys_new(aws_keys given, const char *origin, aws_keys **out, upw_error *err) {
    bool has_id = given.id && *given.id;
    if (!has_id || !given.secret || !*given.secret)
        return FAIL(err, UPW_INVALID, "the S3 credentials in %s lack the %s", origin,
                    has_id ? "secret access key" : "access key id");
    if (given.token && !*given.token) given.token = NULL;
    if (!is_header_text(given.id) || !is_header_text(either(given.token, "")))
        return FAIL(err, UPW_INVALID,
                    "the access key id or session token in %s is longer than 16 KiB, or has a "
                    "space or a character that is not printable ASCII",
                    origin);
    size_t size = strlen(given.id) + strlen(given.secret) + strlen(either(given.token, "")) + 3;
    aws_keys *k = mem_alloc(sizeof *k + size, 1);
    if (!k) return FAIL_MEMORY(err);
    char *at = (char *)(k + 1);
    refs_init(&k->refs);
    k->id = place_text(&at, given.id);
    k->secret = place_text(&at, given.secret);
    k->token = place_text(&at, given.token);
    k->expires_ns = given.expires_ns;
    *out = k;
    return UPW_OK;
}

aws_keys *aws_keys_ref(aws_keys *k) {
    if (k) refs_add(&k->refs);
    return k;
}

void aws_keys_unref(aws_keys *k) {
    if (k && refs_drop(&k->refs)) mem_free(k);
}

bool aws_keys_equal(const aws_keys *a, const aws_keys *b) {
    return strcmp(a->id, b->id) == 0 && strcmp(a->secret, b->secret) == 0 &&
           strcmp(either(a->token, ""), either(b->token, "")) == 0;
}

/* ---- Replies ---- */

static int64_t ns_of_seconds(int64_t seconds) {
    return MIN(MAX(seconds, 1), LATEST_SECONDS) * NS_PER_SECOND;
}

/* Old releases of AWS's command end a time with "UTC". One without a zone is taken as UTC too. */
int64_t aws_time_ns(const char *text) {
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (!at || !*at || !strchr("Tt ", *at) || !(at = strptime(at + 1, "%H:%M:%S", &parts)))
        return 0;
    if (*at == '.') at += 1 + strspn(at + 1, "0123456789");
    if (*at && strcmp(at, "UTC") != 0 && (!(at = strptime(at, "%z", &zone)) || *at)) return 0;
    return ns_of_seconds(timegm(&parts) - zone.tm_gmtoff);
}

static upw_status malformed(const char *fault, upw_error *err) {
    return FAIL(err, UPW_IO, "the reply %s", fault);
}

/* `expiry` may be NULL. */
static upw_status take_reply(aws_keys found, const char *expiry, aws_keys **out, upw_error *err) {
    if (expiry && !(found.expires_ns = aws_time_ns(expiry)))
        return malformed("has an Expiration that is not a time such as 2030-01-31T12:00:00Z", err);
    upw_status rc = aws_keys_new(found, "the reply", out, err);
    if (rc == UPW_INVALID && err) err->code = UPW_IO;
    return rc == UPW_INVALID ? UPW_IO : rc;
}

static const char *const sts_elements[] = {"AccessKeyId", "SecretAccessKey", "SessionToken",
                                           "Expiration"};

/* They are within <...Response><...Result><Credentials>. */
static upw_status visit_sts(void *context, int depth, const char *name, const char *text,
                            upw_error *err) {
    char **values = context;
    for (size_t i = 0; i < COUNT_OF(sts_elements); i++)
        if (depth == 4 && !values[i] && strcmp(name, sts_elements[i]) == 0)
            return STRDUP(values[i], text, err);
    return UPW_OK;
}

static upw_status parse_sts(slice reply, aws_keys **out, upw_error *err) {
    char *values[COUNT_OF(sts_elements)] = {0};
    upw_status rc = xml_visit(reply, visit_sts, (void *)values, err);
    if (rc == UPW_IO) rc = malformed("is not XML", err);
    aws_keys found = {.id = values[0], .secret = values[1], .token = values[2]};
    if (rc == UPW_OK) rc = take_reply(found, either(values[3], ""), out, err);
    for (size_t i = 0; i < COUNT_OF(values); i++) mem_free(values[i]);
    return rc;
}

static const char *text_at(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static upw_status take_sso(const json_t *root, aws_keys **out, upw_error *err) {
    const json_t *role = json_object_get(root, "roleCredentials");
    const json_t *expiry_ms = json_object_get(role, "expiration");
    if (!json_is_integer(expiry_ms)) return malformed("has no expiration", err);
    aws_keys found = {.id = text_at(role, "accessKeyId"),
                      .secret = text_at(role, "secretAccessKey"),
                      .token = text_at(role, "sessionToken"),
                      .expires_ns = ns_of_seconds(json_integer_value(expiry_ms) / 1000)};
    return take_reply(found, NULL, out, err);
}

static upw_status take_json(const json_t *root, keys_format format, aws_keys **out,
                            upw_error *err) {
    if (!json_is_object(root)) return malformed("is not a JSON object", err);
    if (format == KEYS_OF_SSO) return take_sso(root, out, err);
    if (format == KEYS_OF_PROCESS && json_integer_value(json_object_get(root, "Version")) != 1)
        return malformed("does not have \"Version\": 1", err);
    /* An instance reports this in a 200. */
    if (strcmp(either(text_at(root, "Code"), ""), "AssumeRoleUnauthorizedAccess") == 0)
        return malformed("says that the role does not trust EC2 to assume it", err);
    aws_keys found = {.id = text_at(root, "AccessKeyId"),
                      .secret = text_at(root, "SecretAccessKey"),
                      .token = text_at(root, format == KEYS_OF_PROCESS ? "SessionToken" : "Token")};
    const json_t *expiry = json_object_get(root, "Expiration");
    bool expires = expiry && !json_is_null(expiry);
    return take_reply(found, expires ? either(json_string_value(expiry), "") : NULL, out, err);
}

upw_status aws_keys_parse(slice reply, keys_format format, aws_keys **out, upw_error *err) {
    if (format == KEYS_OF_STS) return parse_sts(reply, out, err);
    json_t *root = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    upw_status rc = take_json(root, format, out, err);
    json_decref(root);
    return rc;
}
