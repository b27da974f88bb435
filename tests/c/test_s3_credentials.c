/* Choosing a bucket's address and a source of keys, reading keys, and signing. Nothing here sends a
 * request: tests/integration/test_s3_credentials.py does that. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/kinds.h"
#include "store/s3/account.h"
#include "store/s3/auth/sign.h"
#include "store/s3/auth/source.h"
#include "support/check.h"

#define SETTINGS(...) ((const upw_setting[]){__VA_ARGS__, {0}})
#define UNSIGNED                                                                                   \
    { "skip_signature", "true" }

static const upw_setting none[] = {{0}};
static char credentials_path[1024], config_path[1024];

static bool has_no_network;

/* Even though choosing sends nothing, the chain is tested only where nothing could be reached. */
static void need_no_network(void) {
    if (!has_no_network) skip();
}

static int leave_the_cloud(void **state) {
    (void)state;
    for (char **at = environ; *at;) {
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*at, "="), *at);
        at = strncmp(name, "AWS_", 4) == 0 && unsetenv(name) == 0 ? environ : at + 1;
    }
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    const char *folder = test_directory();
    snprintf(credentials_path, sizeof credentials_path, "%s/credentials", folder);
    snprintf(config_path, sizeof config_path, "%s/config", folder);
    setenv("AWS_SHARED_CREDENTIALS_FILE", credentials_path, 1);
    return setenv("AWS_CONFIG_FILE", config_path, 1);
}

static upw_status read_settings(const upw_setting *given, storage_settings *out) {
    size_t count = 0;
    while (given[count].key) count++;
    return storage_settings_read(given, count, out, &test_err);
}

/* Gives whichever of the two is asked for. */
static upw_status choose(const char *bucket, const upw_setting *given, s3_account **account,
                         key_source **source) {
    storage_settings settings;
    TRY(read_settings(given, &settings));
    chain_input in;
    s3_account *a = NULL;
    upw_status rc;
    CHECK(chain_input_read(&settings, &in, &test_err));
    CHECK(s3_account_new(slice_of_text(bucket), &settings, &in.profile, &a, &test_err));
    if (source) CHECK(key_source_choose(&in, a->region, source, &test_err));
    if (account) *account = s3_account_ref(a);
done:
    s3_account_unref(a);
    aws_profile_free(&in.profile);
    return rc;
}

static void expect_url(const char *bucket, const upw_setting *given, const char *url) {
    s3_account *a;
    OK(choose(bucket, given, &a, NULL));
    assert_string_equal(a->url, url);
    s3_account_unref(a);
}

static void the_url_follows_the_settings(void **state) {
    (void)state;
    expect_url("b", SETTINGS(UNSIGNED), "https://b.s3.us-east-1.amazonaws.com");
    expect_url("b.c", SETTINGS(UNSIGNED, {"awsRegion", "eu-west-1"}),
               "https://s3.eu-west-1.amazonaws.com/b.c");
    expect_url("b", SETTINGS(UNSIGNED, {"region", "cn-north-1"}),
               "https://b.s3.cn-north-1.amazonaws.com.cn");
    expect_url("b", SETTINGS(UNSIGNED, {"endpoint", "http://127.0.0.1:9/"}),
               "http://127.0.0.1:9/b");
    setenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true", 1);
    setenv("AWS_ENDPOINT_URL", "https://store.invalid", 1);
    expect_url("b", SETTINGS(UNSIGNED), "https://b.store.invalid");
    expect_url("b", SETTINGS(UNSIGNED, {"endpoint", "https://b.store.invalid"}),
               "https://b.store.invalid");
}

static void bad_settings_are_refused_without_their_secrets(void **state) {
    (void)state;
    static const struct {
        const char *bucket, *key, *value, *words;
    } cases[] = {
        {"b", "endpoint", "https://me:hunter2@store.invalid", "no user name"},
        {"b", "endpoint", "store.invalid", "must look like"},
        {"b", "endpoint", "http://127.0.0.1.store.invalid", "allow_http"},
        {"b", "region", "hunter2.invalid/", "letters, digits"},
        {"me:hunter2@b", "region", "r", "Credentials go in"},
        {"", "region", "r", "s3://BUCKET"},
        {"b", "secret_access_key", "hunter2", "lack the access key id"},
        {"b", "secret_key", "hunter2", "no storage option"},
        {"b", "timeout", "soon", "a time such as"},
        {"b", "cache_size", "99999999999T", "a size such as"},
        {"b", "profile", "absent", "no profile"},
        {"b", "region", "r", "no S3 credentials"},
    };
    key_source *source;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FAILS(choose(cases[i].bucket, SETTINGS({cases[i].key, cases[i].value}), NULL, &source),
              UPW_INVALID, cases[i].words);
        assert_null(strstr(test_err.message, "hunter2"));
    }
    FAILS(choose("b",
                 SETTINGS({"access_key_id", "k"}, {"secret_access_key", "s"},
                          {"session_token", "t\r\nx-amz-acl: public-read"}),
                 NULL, &source),
          UPW_INVALID, "printable");
    FAILS(choose("b--use1-az4--x-s3", SETTINGS(UNSIGNED), NULL, &source), UPW_UNSUPPORTED,
          "directory");
    store *s;
    FAILS(store_open_with("s3://b/a/../t", SETTINGS(UNSIGNED), 1, env_system(), &s, &test_err),
          UPW_INVALID, "between its slashes");
    FAILS(store_open_with("s3://b/t", SETTINGS(UNSIGNED, {"checksum_algorithm", "md5"}), 2,
                          env_system(), &s, &test_err),
          UPW_INVALID, "crc32, sha256 or none");
    FAILS(store_open_with(
              "s3://b/t",
              SETTINGS(UNSIGNED, {"sse_kms_key_id", "k"}, {"server_side_encryption", "AES256"}), 3,
              env_system(), &s, &test_err),
          UPW_INVALID, "to be aws:kms");
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void describe(const key_source *s, bytes *out) {
    static const char *const kinds[] = {"fixed", "files",   "web",       "role",
                                        "sso",   "process", "container", "instance"};
    OK(bytes_format(out, &test_err, "%s", kinds[s->kind]));
    const aws_keys *k = s->keys ? s->keys : &(aws_keys){0};
    const char *texts[] = {k->id, k->secret, k->token, s->url, s->token_file, s->command};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i]) OK(bytes_format(out, &test_err, " %s", texts[i]));
    if (!s->base) return;
    OK(bytes_format(out, &test_err, " < "));
    describe(s->base, out);
}

static void expect_source(const upw_setting *given, const char *wanted) {
    key_source *s;
    bytes found = {0};
    OK(choose("b", given, NULL, &s));
    describe(s, &found);
    assert_string_equal((const char *)found.data, wanted);
    bytes_free(&found);
    key_source_free(s);
}

static void expect_refusal(const char *words) {
    key_source *s;
    FAILS(choose("b", none, NULL, &s), UPW_INVALID, words);
    assert_null(strstr(test_err.message, "hunter2"));
}

#define STS "https://sts.us-east-1.amazonaws.com"
#define KEYS(n) "aws_access_key_id=k" #n "\naws_secret_access_key=s" #n "\n"

/* Each step adds a source that comes before all those so far. */
static void the_first_source_of_the_chain_is_chosen(void **state) {
    (void)state;
    need_no_network();
    expect_refusal("no S3 credentials");
    setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:9/", 1);
    unsetenv("AWS_EC2_METADATA_DISABLED");
    expect_source(none, "instance http://127.0.0.1:9");
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://localhost/a", 1);
    expect_source(none, "container http://localhost/a");
    write_file(config_path, "[default]\n" KEYS(1) "aws_session_token=t1");
    expect_source(none, "files k1 s1 t1");
    write_file(config_path, "[default]\n" KEYS(1) "aws_session_token=t1\ncredential_process=p q");
    expect_source(none, "process p q");
    write_file(credentials_path, "[default]\n" KEYS(2));
    expect_source(none, "files k2 s2");
    write_file(config_path, "[default]\nsso_session=s\nsso_account_id=1\nsso_role_name=r\n"
                            "[sso-session s]\nsso_start_url=u\nsso_region=cn-north-1");
    setenv("HOME", "/h", 1);
    expect_source(none, "sso https://portal.sso.cn-north-1.amazonaws.com.cn "
                        "/h/.aws/sso/cache/a0f1490a20d0211c997b44bc357e1972deab8ae3.json");
    write_file(config_path, "[default]\nrole_arn=a\nsource_profile=default\nsso_role_name=r");
    expect_refusal("needs all of sso_start_url");
    write_file(config_path, "[default]\nrole_arn=a\nsource_profile=default");
    expect_source(none, "role " STS " < files k2 s2");
    setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "f", 1);
    setenv("AWS_ROLE_ARN", "a", 1);
    expect_source(none, "web " STS " f");
    setenv("AWS_ACCESS_KEY_ID", "k3", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "s3", 1);
    setenv("AWS_SESSION_TOKEN", "t3", 1);
    expect_source(none, "fixed k3 s3 t3");
    expect_source(SETTINGS({"profile", "default"}), "role " STS " < files k2 s2");
    expect_source(SETTINGS({"aws_web_identity_token_file", "g"}, {"region", "r"}),
                  "web https://sts.r.amazonaws.com g");
    expect_source(SETTINGS({"aws_access_key_id", "k4"}, {"secretAccessKey", "s4"}), "fixed k4 s4");
}

static void the_profile_gives_the_region_and_the_endpoint(void **state) {
    (void)state;
    write_file(credentials_path,
               "# note\r\n[work]\n aws_access_key_id=k\n aws_secret_access_key=s");
    write_file(config_path, "[profile work]\nregion = r2\nsts =\n  endpoint_url = https://x\n"
                            "[profile other]\nendpoint_url = https://y\n" KEYS(1));
    setenv("AWS_PROFILE", "work", 1);
    expect_url("b", none, "https://b.s3.r2.amazonaws.com");
    setenv("AWS_REGION", "r3", 1);
    expect_url("b", none, "https://b.s3.r3.amazonaws.com");
    expect_url("b", SETTINGS({"profile", "other"}), "https://y/b");
}

static upw_status choose_by_default(void *context) {
    (void)context;
    key_source *s;
    TRY(choose("b", none, NULL, &s));
    key_source_free(s);
    return UPW_OK;
}

static void a_role_may_rest_on_any_source(void **state) {
    (void)state;
    need_no_network();
    write_file(config_path, "[default]\nrole_arn=a\nsource_profile=b\n"
                            "[profile b]\nrole_arn=b\nsource_profile=c\n"
                            "[profile c]\nrole_arn=c\nweb_identity_token_file=f\n"
                            "[profile d]\nrole_arn=d\ncredential_source=Environment\n");
    expect_source(none, "role " STS " < role " STS " < web " STS " f");
    sweep_allocations(choose_by_default, NULL);
    setenv("AWS_ACCESS_KEY_ID", "k", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "s", 1);
    expect_source(SETTINGS({"profile", "d"}), "role " STS " < fixed k s");
}

static void a_broken_profile_is_refused_rather_than_passed_over(void **state) {
    (void)state;
    need_no_network();
#define ROLE "[default]\nrole_arn=a\n"
    static const char *const cases[][2] = {
        {ROLE, "exactly one of"},
        {ROLE "source_profile=b\ncredential_source=Environment", "exactly one of"},
        {ROLE "source_profile=b", "\"b\" is a source_profile, but is missing"},
        {ROLE "source_profile=default", "loop"},
        {ROLE "source_profile=b\n[profile b]\nrole_arn=b\nsource_profile=default", "loop"},
        {ROLE "source_profile=b\nmfa_serial=hunter2", "mfa_serial"},
        {ROLE "credential_source=Environment", "lack the access key id"},
        {ROLE "credential_source=Ec2InstanceMetadata", "AWS_EC2_METADATA_DISABLED"},
        {ROLE "credential_source=Elsewhere", "other than"},
        {ROLE "web_identity_token_file=f\nendpoint_url=http://store.invalid", "allow_http"},
        {"[default]\nweb_identity_token_file=f", "needs role_arn"},
        {"[default]\nsso_role_name=r\nsso_session=s\n[s]\nsso_region=r", "does not exist"},
        {"[default]\nlogin_session=s", "login_session"},
        {"[default]\naws_secret_access_key=hunter2", "lack the access key id"},
    };
    setenv("AWS_ENDPOINT_URL_S3", "https://store.invalid", 1);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://localhost/", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file(config_path, cases[i][0]);
        expect_refusal(cases[i][1]);
    }
    setenv("AWS_PROFILE", "absent", 1);
    expect_refusal("no profile \"absent\"");
}

static void a_containers_token_goes_only_where_aws_allows(void **state) {
    (void)state;
    need_no_network();
    static const char *const allowed[] = {"https://agent.invalid/a?b", "http://127.9.0.1:80/a",
                                          "http://LOCALHOST", "http://[::1]:9/"};
    static const char *const refused[] = {"http://agent.invalid/hunter2",

                                          "http://127.0.0.1.agent.invalid/",
                                          "http://localhost:hunter2@agent.invalid/",
                                          "http://agent.invalid#@localhost/",
                                          "http://localhost/a b",
                                          "file:///hunter2",
                                          "localhost"};
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", allowed[i], 1);
        OK(choose_by_default(NULL));
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", refused[i], 1);
        expect_refusal("unless its host is loopback");
    }
    setenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", ".agent.invalid/hunter2", 1);
    expect_refusal("begins with /");
}

static void times_are_read_in_any_zone(void **state) {
    (void)state;
    static const char *const same[] = {"1970-01-02T00:00:01Z", "1970-01-02T00:00:01.999UTC",
                                       "1970-01-02T01:30:01+01:30", "1970-01-01 23:00:01.5-0100",
                                       "1970-01-02T00:00:01"};
    for (size_t i = 0; i < COUNT_OF(same); i++)
        assert_int_equal(aws_time_ns(same[i]), 86401 * NS_PER_SECOND);
    assert_true(aws_time_ns("9999-12-31T23:59:59Z") > aws_time_ns("2100-01-01T00:00:00Z"));
    assert_false(aws_time_ns("1970-01-02") || aws_time_ns("1970-01-02T00:00:01 soon"));
}

static void a_malformed_reply_is_refused_without_being_shown(void **state) {
    (void)state;
#define PAIR "\"AccessKeyId\": \"k\", \"SecretAccessKey\": \"hunter2\""
    static const struct {
        keys_format format;
        const char *reply, *words;
    } cases[] = {
        {KEYS_OF_PROCESS, "{" PAIR, "not a JSON object"},
        {KEYS_OF_PROCESS, "{" PAIR ", \"Version\": 2}", "Version"},
        {KEYS_OF_METADATA, "{" PAIR ", \"Expiration\": 7}", "Expiration"},
        {KEYS_OF_METADATA, "{" PAIR ", \"Token\": \"hunter2\\r\\nx: y\"}", "printable"},
        {KEYS_OF_METADATA, "{\"Code\": \"AssumeRoleUnauthorizedAccess\"}", "does not trust EC2"},
        {KEYS_OF_METADATA, "{\"AccessKeyId\": \"hunter2\"}", "lack the secret"},
        {KEYS_OF_SSO, "{" PAIR "}", "no expiration"},
        {KEYS_OF_STS, "<a>hunter2", "not XML"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        aws_keys *k;
        FAILS(aws_keys_parse(slice_of_text(cases[i].reply), cases[i].format, &k, &test_err), UPW_IO,
              cases[i].words);
        assert_null(strstr(test_err.message, "hunter2"));
    }
}

/* botocore's S3SigV4Auth gave the signature, for the same request. */
static upw_status sign_a_request(void *context) {
    (void)context;
    aws_keys keys = {.id = "id", .secret = "secret", .token = "token"};
    signing how = {&keys, "s3", "eu-west-1", UNSIGNED_PAYLOAD, aws_time_ns("2030-01-31T12:00:00Z")};
    http_request request = {HTTP_PUT,
                            {"x-amz-server-side-encryption-aws-kms-key-id: key", NULL,
                             "x-amz-server-side-encryption: aws:kms", "If-Match:  \"a   b\" ",
                             "x-amz-content-sha256: UNSIGNED-PAYLOAD"}};
    bytes lines = {0};
    upw_status rc =
        aws_sign(&how, "https://b.invalid:443/a%20b/c?a=%2F&uploads=", &request, &lines, &test_err);
    if (rc == UPW_OK) {
        assert_string_equal(request.headers[1], "Host: b.invalid");
        assert_string_equal(request.headers[7],
                            "Authorization: AWS4-HMAC-SHA256 "
                            "Credential=id/20300131/eu-west-1/s3/aws4_request, SignedHeaders=host;"
                            "if-match;x-amz-content-sha256;x-amz-date;x-amz-security-token;"
                            "x-amz-server-side-encryption;"
                            "x-amz-server-side-encryption-aws-kms-key-id, Signature="
                            "203d908c5aa9bf8e3fb39454aaae93e25d5da3bae0244cf2e39eb30c0489a507");
    }
    bytes_free(&lines);
    return rc;
}

static void a_signature_is_that_of_aws(void **state) {
    (void)state;
    sweep_allocations(sign_a_request, NULL);
}

int main(int argc, char **argv) {
    has_no_network = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_url_follows_the_settings, leave_the_cloud),
        cmocka_unit_test_setup(bad_settings_are_refused_without_their_secrets, leave_the_cloud),
        cmocka_unit_test_setup(the_first_source_of_the_chain_is_chosen, leave_the_cloud),
        cmocka_unit_test_setup(the_profile_gives_the_region_and_the_endpoint, leave_the_cloud),
        cmocka_unit_test_setup(a_role_may_rest_on_any_source, leave_the_cloud),
        cmocka_unit_test_setup(a_broken_profile_is_refused_rather_than_passed_over,
                               leave_the_cloud),
        cmocka_unit_test_setup(a_containers_token_goes_only_where_aws_allows, leave_the_cloud),
        cmocka_unit_test(times_are_read_in_any_zone),
        cmocka_unit_test(a_malformed_reply_is_refused_without_being_shown),
        cmocka_unit_test(a_signature_is_that_of_aws),
    };
    return RUN_TESTS(tests, argc, argv);
}
