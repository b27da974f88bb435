/* inih takes its lines from next_line, which makes up for two ways in which it differs from AWS's
 * own tools:
 *
 * - It keeps 49 bytes of a section's name. Single sign-on makes longer names that differ only at
 *   the end, and one profile would get another's keys. So next_line follows the sections, and
 * passes on only the lines of the wanted one.
 * - It takes every indented line to continue the value before it. For AWS that holds only under a
 *   key without a value, such as "s3 =", whose nested settings are not the profile's own. So
 *   next_line drops those, and passes the others on without their indentation. */
#include "store/s3/profile.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/thread.h"
#include "store/s3/environment.h"

/* Debian's inih has these options. They are weak so that another build of it links too; that one
 * reads lines of under 200 bytes, and ends a value at " ;". */
/* NOLINTBEGIN(readability-redundant-declaration) */
extern int ini_max_line __attribute__((weak));
extern bool ini_allow_inline_comments __attribute__((weak));
/* NOLINTEND(readability-redundant-declaration) */

typedef struct profile_reader {
    slice rest;
    const char *name;
    aws_profile *profile;
    bool wants_sso_session;
    bool inside;          /* The current section is the profile's. */
    size_t number;        /* Of the current line. */
    size_t indent;        /* Of the current line. */
    size_t nested_beyond; /* Lines that are indented further are nested settings. */
    upw_status rc;
    upw_error *err;
} profile_reader;

static bool skip_prefix(slice *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
    *text = slice_of(text->data + size, text->size - size);
    return true;
}

static slice trimmed(slice text) {
    while (text.size && isspace(*text.data)) text = slice_of(text.data + 1, text.size - 1);
    while (text.size && isspace(text.data[text.size - 1])) text.size--;
    return text;
}

/* Gives what comes before the first `end`, or all of the text, and moves `text` past it. */
static slice take_until(slice *text, char end) {
    const uint8_t *start = text->data, *found = memchr(start, end, text->size);
    size_t size = found ? (size_t)(found - start) : text->size, used = size + (found != NULL);
    *text = slice_of(start + used, text->size - used);
    return slice_of(start, size);
}

static void enter_section(profile_reader *r, slice heading) {
    slice name = trimmed(take_until(&heading, ']'));
    bool is_sso_session = !skip_prefix(&name, "profile ") && skip_prefix(&name, "sso-session ");
    name = trimmed(name);
    /* AWS's command puts quotes around a name that has spaces. */
    if (name.size > 2 && (*name.data == '"' || *name.data == '\'') &&
        name.data[name.size - 1] == *name.data)
        name = slice_of(name.data + 1, name.size - 2);
    r->inside = is_sso_session == r->wants_sso_session && slice_equal(name, slice_of_text(r->name));
    r->profile->found |= r->inside;
    r->nested_beyond = SIZE_MAX;
}

static char *next_line(char *to, int room, void *context) {
    profile_reader *r = context;
    while (r->rest.size && r->rc == UPW_OK) {
        slice whole = take_until(&r->rest, '\n'), line = trimmed(whole);
        r->number++;
        r->indent = (size_t)(line.data - whole.data);
        if (skip_prefix(&line, "[")) {
            enter_section(r, line);
        } else if (r->inside && r->indent <= r->nested_beyond) {
            if (line.size + 2 <= (size_t)room) {
                memcpy(mempcpy(to, line.data, line.size), "\n", 2);
                return to;
            }
            r->rc =
                FAIL(r->err, UPW_LIMIT, "line %zu is longer than %d bytes", r->number, room - 2);
        }
    }
    return NULL;
}

static int take_value(void *context, const char *section, const char *key, const char *value) {
    (void)section;
    profile_reader *r = context;
    aws_profile *p = r->profile;
    bool has_value = value && *value;
    r->nested_beyond = has_value ? SIZE_MAX : r->indent;
    char **to = NULL;
#define X(member, name)                                                                            \
    if (strcasecmp(key, name) == 0) to = &p->member;
    PROFILE_VALUES(X)
#undef X
    if (!to || !has_value) return true;
    mem_free(*to);
    r->rc = STRDUP(*to, value, r->err);
    return true;
}

/* The options belong to the whole process, which may use inih too, so they are put back. */
static int parse_with_options(profile_reader *r) {
    static mutex lock = PTHREAD_MUTEX_INITIALIZER;
    mutex_lock(&lock);
    int max_line = ini_max_line;
    bool inline_comments = ini_allow_inline_comments;
    ini_max_line = PROFILE_LINE_BYTES + 2;
    ini_allow_inline_comments = false;
    int result = ini_parse_stream(next_line, r, take_value, r);
    ini_max_line = max_line;
    ini_allow_inline_comments = inline_comments;
    mutex_unlock(&lock);
    return result;
}

static upw_status parse(profile_reader r) {
    if (!r.rest.size) return UPW_OK;
    skip_prefix(&r.rest, "\xef\xbb\xbf"); /* A byte order mark. */
    int result = &ini_max_line && &ini_allow_inline_comments
                     ? parse_with_options(&r)
                     : ini_parse_stream(next_line, &r, take_value, &r);
    return result < 0 ? FAIL_MEMORY(r.err) : r.rc;
}

upw_status aws_profile_parse(slice text, const char *name, aws_profile *p, upw_error *err) {
    return parse((profile_reader){text, name, p, .err = err});
}

void aws_profile_free(aws_profile *p) {
#define X(member, name) mem_free(p->member);
    PROFILE_VALUES(X)
#undef X
    *p = (aws_profile){0};
}

/* ---- The files ---- */

static bool find_file(const char *variable, const char *usual_name, char path[PATH_MAX]) {
    const char *named = env_variable(variable), *home = either(env_variable("HOME"), "");
    if (!named)
        snprintf(path, PATH_MAX, "%s/.aws/%s", home, usual_name);
    else if (strncmp(named, "~/", 2) == 0)
        snprintf(path, PATH_MAX, "%s%s", home, named + 1);
    else
        snprintf(path, PATH_MAX, "%s", named);
    return named != NULL;
}

void shared_files_find(shared_files *out) {
    out->config_was_named = find_file("AWS_CONFIG_FILE", "config", out->config);
    out->credentials_was_named =
        find_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", out->credentials);
}

/* A service often runs with a HOME that it may not read, which is as good as an empty one. */
static upw_status parse_file(const char *path, bool was_named, profile_reader r) {
    if (!was_named && eaccess(path, R_OK) != 0) return UPW_OK;
    bytes text = {0};
    upw_status rc = read_small_file(path, &text, r.err);
    r.rest = bytes_slice(&text);
    if (rc == UPW_OK && (rc = parse(r)) != UPW_OK) error_prefix(r.err, "%s", path);
    bytes_free(&text);
    return rc == UPW_NOT_FOUND ? UPW_OK : rc;
}

static void swap_keys(aws_profile *a, aws_profile *b) {
    char *key = a->key, *secret = a->secret, *token = a->token;
    a->key = b->key, a->secret = b->secret, a->token = b->token;
    b->key = key, b->secret = secret, b->token = token;
}

/* A key, its secret and its token always come from one file. */
upw_status aws_profile_read(const shared_files *files, const char *name, aws_profile *p,
                            upw_error *err) {
    profile_reader r = {.name = name, .profile = p, .err = err};
    TRY(parse_file(files->config, files->config_was_named, r));
    aws_profile in_config = {0};
    swap_keys(p, &in_config);
    upw_status rc = parse_file(files->credentials, files->credentials_was_named, r);
    p->keys_are_from_config = !p->key && !p->secret;
    if (p->keys_are_from_config) swap_keys(p, &in_config);
    aws_profile_free(&in_config);
    return rc;
}

upw_status aws_sso_session_read(const shared_files *files, const char *name, aws_profile *p,
                                upw_error *err) {
    p->found = false;
    profile_reader r = {.name = name, .profile = p, .wants_sso_session = true, .err = err};
    return parse_file(files->config, files->config_was_named, r);
}
