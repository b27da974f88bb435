#include "store/s3/account.h"

static char *bucket_url(const s3_account *a) {
    if (!a->endpoint) {
        const char *domain = aws_domain(a->region);
        return a->virtual_hosted ? mem_format("https://%s.s3.%s.%s", a->bucket, a->region, domain)
                                 : mem_format("https://s3.%s.%s/%s", a->region, domain, a->bucket);
    }
    if (!a->virtual_hosted) return mem_format("%s/%s", a->endpoint, a->bucket);
    const char *host = strstr(a->endpoint, "://") + 3;
    size_t size = strlen(a->bucket);
    /* LanceDB wants the bucket in the endpoint already. */
    if (strncmp(host, a->bucket, size) == 0 && host[size] == '.') return mem_strdup(a->endpoint);
    return mem_format("%.*s%s.%s", (int)(host - a->endpoint), a->endpoint, a->bucket, host);
}

static upw_status take_region(s3_account *a, const char *region, upw_error *err) {
    TRY(check_region(region, err));
    TRY(STRDUP(a->region, region, err));
    return (a->url = bucket_url(a)) ? UPW_OK : FAIL_MEMORY(err);
}

static upw_status take_bucket(s3_account *a, slice bucket, upw_error *err) {
    if (!(a->bucket = mem_strndup((const char *)bucket.data, bucket.size))) return FAIL_MEMORY(err);
    if (!is_name(a->bucket))
        return FAIL(err, UPW_INVALID,
                    "write s3://BUCKET/PATH, where BUCKET has only letters, digits, dots and "
                    "dashes. Credentials go in the storage options");
    if (bucket.size > 6 && strcmp(a->bucket + bucket.size - 6, "--x-s3") == 0)
        return FAIL(err, UPW_UNSUPPORTED,
                    "%s is a directory bucket (S3 Express), which is not supported", a->bucket);
    return UPW_OK;
}

static upw_status find_address(s3_account *a, const storage_settings *s, const aws_profile *p,
                               upw_error *err) {
    const char *endpoint =
        either(either(s->endpoint, env_variable("AWS_ENDPOINT_URL_S3")),
               either(either(env_variable("AWS_ENDPOINT_URL"), env_variable("AWS_ENDPOINT")),
                      p->endpoint));
    if (endpoint) TRY(take_endpoint("S3", endpoint, s->allow_http, &a->endpoint, err));
    /* AWS's certificate covers one label before its own name. */
    bool is_label = !strpbrk(a->bucket, "._ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    a->virtual_hosted =
        is_set(s->virtual_hosted, "AWS_VIRTUAL_HOSTED_STYLE_REQUEST", !endpoint && is_label);
    const char *region = either(either(s->region, env_variable("AWS_REGION")),
                                either(env_variable("AWS_DEFAULT_REGION"), p->region));
    a->region_is_guess = !s->region;
    return take_region(a, either(region, "us-east-1"), err);
}

static upw_status hand_over(upw_status rc, s3_account *a, s3_account **out) {
    if (rc == UPW_OK)
        *out = a;
    else
        s3_account_unref(a);
    return rc;
}

upw_status s3_account_new(slice bucket, const storage_settings *settings,
                          const aws_profile *profile, s3_account **out, upw_error *err) {
    s3_account *a;
    TRY(NEW(a, 1, err));
    refs_init(&a->refs);
    upw_status rc = take_bucket(a, bucket, err);
    if (rc == UPW_OK) rc = find_address(a, settings, profile, err);
    return hand_over(rc, a, out);
}

upw_status s3_account_move(const s3_account *from, const char *region, s3_account **out,
                           upw_error *err) {
    s3_account *a;
    TRY(NEW(a, 1, err));
    refs_init(&a->refs);
    a->virtual_hosted = from->virtual_hosted;
    upw_status rc;
    CHECK(keep_text(&a->bucket, from->bucket, err));
    CHECK(keep_text(&a->endpoint, from->endpoint, err));
    rc = take_region(a, region, err);
done:
    return hand_over(rc, a, out);
}

s3_account *s3_account_ref(s3_account *a) {
    refs_add(&a->refs);
    return a;
}

void s3_account_unref(s3_account *a) {
    if (!a || !refs_drop(&a->refs)) return;
    char *texts[] = {a->bucket, a->endpoint, a->url, a->region};
    for (size_t i = 0; i < COUNT_OF(texts); i++) mem_free(texts[i]);
    mem_free(a);
}
