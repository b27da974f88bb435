/* Chooses the source of keys, in the order of AWS's SDKs. docs/s3.md lists it.
 *
 * A source that is asked for but set up wrongly is an error. Going on to the next would act under
 * an identity that the user did not mean. */
#include <stdlib.h>
#include <strings.h>

#include "store/s3/auth/source.h"
#include "store/s3/digest.h"

enum { MAX_ROLES = 8, SERVICE_TIMEOUT_MS = 20000, CONTAINER_TIMEOUT_MS = 2000, ATTEMPTS = 3 };

typedef struct chooser {
    const chain_input *in;
    const char *region;
    unsigned roles; /* How many lead to the source that is being chosen. */
    upw_error *err;
} chooser;

static upw_status refuse_profile(const chooser *c, const key_source *s, const char *fault) {
    return FAIL(c->err, UPW_INVALID, "the AWS profile \"%.60s\" %s", s->profile, fault);
}

/* ---- Keys that are at hand ---- */

static upw_status use_keys(const chooser *c, aws_keys given, const char *origin, key_source *s) {
    s->kind = SOURCE_FIXED;
    return aws_keys_new(given, origin, &s->keys, c->err);
}

static aws_keys keys_in_environment(void) {
    return (aws_keys){.id = env_variable("AWS_ACCESS_KEY_ID"),
                      .secret = env_variable("AWS_SECRET_ACCESS_KEY"),
                      .token = env_variable("AWS_SESSION_TOKEN")};
}

static upw_status use_files(const chooser *c, const aws_profile *p, key_source *s) {
    aws_keys given = {.id = p->key, .secret = p->secret, .token = p->token};
    TRY(use_keys(c, given, "AWS's shared files", s));
    s->kind = SOURCE_FILES;
    return (s->files = mem_dup(&c->in->files, sizeof *s->files)) ? UPW_OK : FAIL_MEMORY(c->err);
}

/* ---- STS and single sign-on ---- */

/* `given` is the endpoint that was named for it, or NULL. */
static upw_status find_service(const chooser *c, const char *name, const char *given,
                               const char *host, const char *region, key_source *s) {
    s->timeout_ms = SERVICE_TIMEOUT_MS;
    s->attempts = ATTEMPTS;
    if (given) return take_endpoint(name, given, c->in->settings->allow_http, &s->url, c->err);
    TRY(check_region(region, c->err));
    s->url = mem_format("https://%s.%s.%s", host, region, aws_domain(region));
    return s->url ? UPW_OK : FAIL_MEMORY(c->err);
}

/* `pairs` has names and values in turn. A name whose value is NULL is left out. */
static upw_status write_form(const chooser *c, const char *const *pairs, size_t count,
                             key_source *s) {
    bytes form = {0};
    upw_status rc = UPW_OK;
    for (size_t i = 0; i < count; i += 2) {
        if (!pairs[i + 1]) continue;
        CHECK(bytes_format(&form, c->err, "%s%s=", form.size ? "&" : "", pairs[i]));
        CHECK(url_append(&form, pairs[i + 1], false, c->err));
    }
    rc = keep_text(&s->form, (const char *)form.data, c->err);
done:
    bytes_free(&form);
    return rc;
}

static upw_status use_sts(const chooser *c, const char *action, const aws_profile *role,
                          const char *arn, const char *session, key_source *s) {
    const char *given = either(c->in->settings->sts_endpoint, env_variable("AWS_ENDPOINT_URL_STS"));
    /* Stores such as MinIO serve STS too. None serves single sign-on, whose token stays with AWS.
     */
    given = either(given, either(env_variable("AWS_ENDPOINT_URL"), c->in->profile.endpoint));
    TRY(find_service(c, "STS", given, "sts", c->region, s));
    TRY(keep_text(&s->region, c->region, c->err));
    const char *pairs[] = {"Action",          action,
                           "Version",         "2011-06-15",
                           "RoleArn",         arn,
                           "RoleSessionName", either(session, "upwell"),
                           "DurationSeconds", role->duration_seconds,
                           "ExternalId",      s->kind == SOURCE_ROLE ? role->external_id : NULL};
    return write_form(c, pairs, COUNT_OF(pairs), s);
}

static upw_status use_web_identity(const chooser *c, const aws_profile *p, const char *token_file,
                                   const char *arn, const char *session, key_source *s) {
    if (!token_file || !arn)
        return FAIL(c->err, UPW_INVALID, "a web identity needs %s",
                    arn ? "web_identity_token_file or AWS_WEB_IDENTITY_TOKEN_FILE too. To assume a "
                          "role with keys, name it in a profile"
                        : "role_arn or AWS_ROLE_ARN too");
    s->kind = SOURCE_WEB_IDENTITY;
    TRY(keep_text(&s->token_file, token_file, c->err));
    return use_sts(c, "AssumeRoleWithWebIdentity", p, arn, session, s);
}

/* `session` is the profile itself, unless that names an sso-session section. */
static upw_status use_portal(const chooser *c, const aws_profile *p, const aws_profile *session,
                             key_source *s) {
    const char *start = either(session->sso_start_url, p->sso_start_url);
    const char *region = either(session->sso_region, p->sso_region);
    if (!session->found) return refuse_profile(c, s, "names an sso_session that does not exist");
    if (!start || !region || !p->sso_account_id || !p->sso_role_name)
        return refuse_profile(
            c, s, "needs all of sso_start_url, sso_region, sso_account_id and sso_role_name");
    s->kind = SOURCE_SSO;
    TRY(find_service(c, "SSO", env_variable("AWS_ENDPOINT_URL_SSO"), "portal.sso", region, s));
    digest_text name = sha1_in_hex(slice_of_text(either(p->sso_session, start)));
    s->token_file =
        mem_format("%s/.aws/sso/cache/%s.json", either(env_variable("HOME"), ""), name.text);
    if (!s->token_file) return FAIL_MEMORY(c->err);
    const char *pairs[] = {"account_id", p->sso_account_id, "role_name", p->sso_role_name};
    return write_form(c, pairs, COUNT_OF(pairs), s);
}

static upw_status use_sso(const chooser *c, const aws_profile *p, key_source *s) {
    if (!p->sso_session) return use_portal(c, p, p, s);
    aws_profile session = {0};
    upw_status rc = aws_sso_session_read(&c->in->files, p->sso_session, &session, c->err);
    if (rc == UPW_OK) rc = use_portal(c, p, &session, s);
    aws_profile_free(&session);
    return rc;
}

/* ---- Containers and instances ---- */

static bool is_in_container(void) {
    return env_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
           env_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

/* Without TLS, the token may go only to this machine, or to the agent of ECS or of EKS. */
static bool may_serve_container(const char *url) {
    return url_authority(url).size &&
           (url_is_encrypted(url) || url_is_loopback(url) || url_has_host(url, "169.254.170.2") ||
            url_has_host(url, "169.254.170.23") || url_has_host(url, "[fd00:ec2::23]"));
}

/* The URL's path is as good as a key, so no message shows it. */
static upw_status use_container(const chooser *c, key_source *s) {
    const char *path = env_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    if (path && (*path != '/' || !is_header_text(path)))
        return FAIL(c->err, UPW_INVALID,
                    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must be a path that begins with /");
    s->kind = SOURCE_CONTAINER;
    s->timeout_ms = CONTAINER_TIMEOUT_MS;
    s->attempts = ATTEMPTS;
    s->url = path ? mem_format("http://169.254.170.2%s", path)
                  : mem_strdup(either(env_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"), ""));
    if (!s->url) return FAIL_MEMORY(c->err);
    if (!may_serve_container(s->url))
        return FAIL(c->err, UPW_INVALID,
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI must have no user name, and use https:// "
                    "unless its host is loopback, 169.254.170.2, 169.254.170.23 or [fd00:ec2::23]");
    TRY(keep_text(&s->token_file, env_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"), c->err));
    return keep_text(&s->token, env_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"), c->err);
}

static bool may_ask_instance(void) {
    return !is_set(-1, "AWS_EC2_METADATA_DISABLED", false);
}

static upw_status read_count(const chooser *c, const char *variable, const char *in_profile,
                             int64_t *out) {
    char *end;
    *out = strtol(either(either(env_variable(variable), in_profile), "1"), &end, 10);
    if (!*end && *out >= 1 && *out <= 1000) return UPW_OK;
    return FAIL(c->err, UPW_INVALID, "%s takes a whole number from 1 to 1000", variable);
}

static upw_status use_instance(const chooser *c, key_source *s) {
    const aws_profile *p = &c->in->profile;
    const char *mode = either(
        either(env_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"), p->metadata_endpoint_mode),
        "IPv4");
    bool is_ipv6 = strcasecmp(mode, "IPv6") == 0;
    if (!is_ipv6 && strcasecmp(mode, "IPv4") != 0)
        return FAIL(c->err, UPW_INVALID,
                    "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE takes IPv4 or IPv6");
    s->kind = SOURCE_INSTANCE;
    TRY(read_count(c, "AWS_METADATA_SERVICE_NUM_ATTEMPTS", p->metadata_attempts, &s->attempts));
    TRY(read_count(c, "AWS_METADATA_SERVICE_TIMEOUT", p->metadata_timeout, &s->timeout_ms));
    s->timeout_ms *= 1000;
    const char *url =
        either(either(env_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"), p->metadata_endpoint),
               is_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254");
    return take_endpoint("instance metadata", url, true, &s->url, c->err);
}

/* ---- Profiles ---- */

static bool has_keys(const aws_profile *p) {
    return p->key || p->secret;
}

static bool has_sso(const aws_profile *p) {
    return p->sso_account_id || p->sso_role_name;
}

static bool names_a_source(const aws_profile *p) {
    return p->role_arn || p->web_identity_token_file || has_sso(p) || has_keys(p) ||
           p->credential_process || p->login_session;
}

static upw_status use_profile(chooser *c, const aws_profile *p, key_source *s);

static upw_status use_credential_source(const chooser *c, const char *name, key_source *s) {
    if (strcasecmp(name, "Environment") == 0)
        return use_keys(c, keys_in_environment(), "the environment", s);
    if (strcasecmp(name, "EcsContainer") == 0)
        return is_in_container()
                   ? use_container(c, s)
                   : refuse_profile(c, s, "needs a container's role, and no variable names one");
    if (strcasecmp(name, "Ec2InstanceMetadata") == 0)
        return may_ask_instance()
                   ? use_instance(c, s)
                   : refuse_profile(
                         c, s, "needs an instance's role, and AWS_EC2_METADATA_DISABLED is set");
    return refuse_profile(
        c, s,
        "has a credential_source other than Environment, EcsContainer or Ec2InstanceMetadata");
}

static upw_status use_source_profile(chooser *c, key_source *s) {
    aws_profile p = {0};
    upw_status rc = aws_profile_read(&c->in->files, s->profile, &p, c->err);
    if (rc == UPW_OK)
        rc =
            names_a_source(&p)
                ? use_profile(c, &p, s)
                : refuse_profile(c, s, "is a source_profile, but is missing or has no credentials");
    aws_profile_free(&p);
    return rc;
}

static upw_status use_role(chooser *c, const aws_profile *p, key_source *s) {
    if (!p->source_profile == !p->credential_source)
        return refuse_profile(c, s,
                              "has a role_arn, and needs exactly one of source_profile, "
                              "credential_source and web_identity_token_file");
    if (p->mfa_serial)
        return refuse_profile(c, s,
                              "has an mfa_serial, and a code cannot be asked for here. Use a "
                              "credential_process that asks for it");
    if (++c->roles > MAX_ROLES)
        return refuse_profile(c, s, "is in a loop of source_profile, or a chain of over 8 roles");
    s->kind = SOURCE_ROLE;
    TRY(use_sts(c, "AssumeRole", p, p->role_arn, p->role_session_name, s));
    TRY(NEW(s->base, 1, c->err));
    TRY(keep_text(&s->base->profile, either(p->source_profile, s->profile), c->err));
    return p->source_profile ? use_source_profile(c, s->base)
                             : use_credential_source(c, p->credential_source, s->base);
}

/* As the source of a role, a profile's keys come before its own role. So it can be its own source.
 */
static upw_status use_profile(chooser *c, const aws_profile *p, key_source *s) {
    if (p->web_identity_token_file)
        return use_web_identity(c, p, p->web_identity_token_file, p->role_arn, p->role_session_name,
                                s);
    if (p->role_arn && !(c->roles && has_keys(p))) return use_role(c, p, s);
    if (has_sso(p)) return use_sso(c, p, s);
    if (has_keys(p) && !(p->keys_are_from_config && p->credential_process))
        return use_files(c, p, s);
    if (!p->credential_process)
        return refuse_profile(c, s,
                              "has a login_session, which is not read. Use a profile whose "
                              "credential_process runs: aws configure export-credentials");
    s->kind = SOURCE_PROCESS;
    return keep_text(&s->command, p->credential_process, c->err);
}

/* ---- The chain ---- */

upw_status fail_without_keys(const char *profile, upw_error *err) {
    return FAIL(err, UPW_INVALID,
                "there are no S3 credentials: give the storage options access_key_id and "
                "secret_access_key, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, set up the "
                "profile \"%.60s\" in ~/.aws, or run under a role. A public bucket takes "
                "skip_signature=true",
                profile);
}

static upw_status fail_without_profile(const char *name, upw_error *err) {
    return FAIL(err, UPW_INVALID, "AWS's shared files have no profile \"%.60s\"", name);
}

static upw_status choose(chooser *c, key_source *s) {
    const storage_settings *given = c->in->settings;
    const aws_profile *p = &c->in->profile;
    aws_keys keys = {.id = given->access_key_id,
                     .secret = given->secret_access_key,
                     .token = given->session_token};
    if (keys.id || keys.secret || keys.token) return use_keys(c, keys, "the storage options", s);

    /* What the settings ask for comes before all that the environment offers. */
    bool wants_web_identity = given->web_identity_token_file || given->role_arn;
    keys = keys_in_environment();
    if ((keys.id || keys.secret) && !given->profile && !wants_web_identity)
        return use_keys(c, keys, "the environment", s);
    const char *token_file = env_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (wants_web_identity || (token_file && !given->profile))
        return use_web_identity(
            c, &(aws_profile){0}, either(given->web_identity_token_file, token_file),
            either(given->role_arn, either(env_variable("AWS_ROLE_ARN"), p->role_arn)),
            either(given->role_session_name, env_variable("AWS_ROLE_SESSION_NAME")), s);

    if (names_a_source(p)) return use_profile(c, p, s);
    if (!p->found && strcmp(s->profile, "default") != 0)
        return fail_without_profile(s->profile, c->err);
    if (is_in_container()) return use_container(c, s);
    s->is_last_resort = true;
    return may_ask_instance() ? use_instance(c, s) : fail_without_keys(s->profile, c->err);
}

upw_status chain_input_read(const storage_settings *settings, chain_input *out, upw_error *err) {
    out->settings = settings;
    out->profile_name = either(settings->profile, either(env_variable("AWS_PROFILE"), "default"));
    out->profile = (aws_profile){0};
    shared_files_find(&out->files);
    TRY(aws_profile_read(&out->files, out->profile_name, &out->profile, err));
    if (settings->profile && !out->profile.found)
        return fail_without_profile(settings->profile, err);
    return UPW_OK;
}

upw_status key_source_choose(const chain_input *in, const char *region, key_source **out,
                             upw_error *err) {
    key_source *s;
    TRY(NEW(s, 1, err));
    upw_status rc = keep_text(&s->profile, in->profile_name, err);
    if (rc == UPW_OK) rc = choose(&(chooser){in, region, 0, err}, s);
    if (rc == UPW_OK)
        *out = s;
    else
        key_source_free(s);
    return rc;
}

void key_source_free(key_source *s) {
    if (!s) return;
    key_source_free(s->base);
    aws_keys_unref(s->keys);
    void *memory[] = {s->profile,    s->url,     s->form,  s->region, s->token,
                      s->token_file, s->command, s->files, s};
    for (size_t i = 0; i < COUNT_OF(memory); i++) mem_free(memory[i]);
}
