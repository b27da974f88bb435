/* Reads one profile from AWS's shared files, ~/.aws/config and ~/.aws/credentials, with inih. */
#ifndef UPW_STORE_S3_PROFILE_H
#define UPW_STORE_S3_PROFILE_H

#include <limits.h>

#include "base/buffer.h"

enum { PROFILE_LINE_BYTES = 20 << 10 }; /* Room for the longest session token that can be sent. */

/* Each member of a profile, and its name in the files. */
#define PROFILE_VALUES(X)                                                                          \
    X(key, "aws_access_key_id")                                                                    \
    X(secret, "aws_secret_access_key")                                                             \
    X(token, "aws_session_token")                                                                  \
    X(region, "region")                                                                            \
    X(endpoint, "endpoint_url")                                                                    \
    X(role_arn, "role_arn")                                                                        \
    X(role_session_name, "role_session_name")                                                      \
    X(external_id, "external_id")                                                                  \
    X(duration_seconds, "duration_seconds")                                                        \
    X(mfa_serial, "mfa_serial")                                                                    \
    X(source_profile, "source_profile")                                                            \
    X(credential_source, "credential_source")                                                      \
    X(web_identity_token_file, "web_identity_token_file")                                          \
    X(credential_process, "credential_process")                                                    \
    X(login_session, "login_session")                                                              \
    X(sso_session, "sso_session")                                                                  \
    X(sso_start_url, "sso_start_url")                                                              \
    X(sso_region, "sso_region")                                                                    \
    X(sso_account_id, "sso_account_id")                                                            \
    X(sso_role_name, "sso_role_name")                                                              \
    X(metadata_endpoint, "ec2_metadata_service_endpoint")                                          \
    X(metadata_endpoint_mode, "ec2_metadata_service_endpoint_mode")                                \
    X(metadata_timeout, "metadata_service_timeout")                                                \
    X(metadata_attempts, "metadata_service_num_attempts")

/* Zeroed is empty. A value that is missing is NULL. */
typedef struct aws_profile {
    bool found;                       /* The profile has a section, perhaps an empty one. */
    bool keys_are_from_config;        /* Rather than from the credentials file. */
#define X(member, name) char *member; /* NOLINT(bugprone-macro-parentheses) */
    PROFILE_VALUES(X)
#undef X
} aws_profile;

/* Where the files are, going by the environment. */
typedef struct shared_files {
    char config[PATH_MAX], credentials[PATH_MAX];
    bool config_was_named, credentials_was_named;
} shared_files;

void shared_files_find(shared_files *out);

/* With each of these, free `p` whatever the outcome. */

/* The profile's values in both files. Those in the credentials file win. */
STATUS aws_profile_read(const shared_files *files, const char *name, aws_profile *p,
                        upw_error *err);
/* The values under [sso-session NAME] in the config file, in place of any that `p` has. `found`
 * then says whether there is such a section. */
STATUS aws_sso_session_read(const shared_files *files, const char *name, aws_profile *p,
                            upw_error *err);
/* Takes the values under [NAME] and [profile NAME], in place of any that `p` has. Malformed lines
 * are skipped. A line of the profile that is too long is UPW_LIMIT. */
STATUS aws_profile_parse(slice text, const char *name, aws_profile *p, upw_error *err);
void aws_profile_free(aws_profile *p);

#endif
