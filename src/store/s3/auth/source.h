/* Where keys come from.
 *
 * chain.c chooses a source when a table is opened, from the settings, the environment and the
 * shared files, without using the network. The source holds all that it needs of those, so keys can
 * later be fetched on another thread, whatever becomes of the environment. */
#ifndef UPW_STORE_S3_AUTH_SOURCE_H
#define UPW_STORE_S3_AUTH_SOURCE_H

#include "store/s3/auth/keys.h"
#include "store/s3/http.h"
#include "store/s3/profile.h"

typedef enum {
    SOURCE_FIXED,        /* `keys`, from the settings or the environment. */
    SOURCE_FILES,        /* `keys`, from `profile` in `files`, where they may be replaced. */
    SOURCE_WEB_IDENTITY, /* STS at `url` takes `form` and the token in `token_file`. */
    SOURCE_ROLE,         /* STS at `url` takes `form`, signed for `region` with `base`'s keys. */
    SOURCE_SSO,          /* The portal at `url` takes the cached token in `token_file`. */
    SOURCE_PROCESS,      /* `command` prints them. */
    SOURCE_CONTAINER,    /* `url` takes `token`, or the one in `token_file`, if there is either. */
    SOURCE_INSTANCE,     /* The instance metadata service at `url`. */
} source_kind;

/* What a kind does not use is zero. */
typedef struct key_source {
    source_kind kind;
    char *profile; /* The one that was looked at. */
    char *url, *form, *region, *token, *token_file, *command;
    aws_keys *keys;
    shared_files *files;
    struct key_source *base;
    int64_t timeout_ms, attempts; /* Of each request. */
    bool is_last_resort;          /* Nothing asked for it: all else was missing. */
} key_source;

/* What a source is chosen from, beside the environment. */
typedef struct chain_input {
    const storage_settings *settings;
    shared_files files;
    const char *profile_name;
    aws_profile profile;
} chain_input;

/* Borrows the settings. Free `out->profile` whatever the outcome. */
STATUS chain_input_read(const storage_settings *settings, chain_input *out, upw_error *err);
/* `region` is the one whose STS is asked. */
STATUS key_source_choose(const chain_input *in, const char *region, key_source **out,
                         upw_error *err);
void key_source_free(key_source *s);
/* The error for a chain in which no source has keys. It says what to do. */
STATUS fail_without_keys(const char *profile, upw_error *err);

/* ---- fetch.c ---- */

/* Gets new keys. It can be interrupted. */
STATUS key_source_fetch(const key_source *s, http_pool *pool, aws_keys **out, upw_error *err);

/* ---- process.c ---- */

/* Runs a shell command, and gives what it prints. It can be interrupted. */
STATUS run_credential_process(const char *command, bytes *output, upw_error *err);

#endif
