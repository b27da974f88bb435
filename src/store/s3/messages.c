#include "store/s3/messages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ALLOWED_SKEW_SECONDS = 15 * 60 };

static void hide(char *text, const char *secret) {
    for (char *at = text; secret && *secret && (at = strstr(at, secret)); at += strlen(secret))
        memset(at, '*', strlen(secret));
}

void quote_server(const s3_summary *summary, const aws_keys *keys, const char *token,
                  upw_error *err) {
    const char *quoted[] = {summary->code, summary->message};
    for (size_t i = 0; i < COUNT_OF(quoted); i++) {
        char text[sizeof summary->message];
        snprintf(text, sizeof text, "%s", quoted[i]);
        hide(text, token);
        if (keys) hide(text, keys->token), hide(text, keys->secret), hide(text, keys->id);
        for (char *at = text; *at; at++)
            if (*at < ' ' || *at > '~') *at = '?';
        if (*text) error_append(err, ": %.300s", text);
    }
}

/* The reply to a HEAD has no body to name the cause, and STS calls it a wrong signature, so the
 * reply's date is looked at too. */
bool blame_clock(const http_pool *pool, const http_reply *reply, const s3_summary *summary,
                 upw_error *err) {
    if (reply->status != 400 && reply->status != 403) return false;
    int64_t theirs = http_reply_time_ns(pool, reply);
    int64_t ahead = theirs ? (env_system()->wall_ns(env_system()) - theirs) / NS_PER_SECOND : 0;
    if (llabs(ahead) < ALLOWED_SKEW_SECONDS && strcmp(summary->code, "RequestTimeTooSkewed") != 0)
        return false;
    int64_t minutes = (llabs(ahead) + 30) / 60;
    error_append(err, ". This machine's clock ");
    if (minutes > 1)
        error_append(err, "is %" PRId64 " minutes %s", minutes, ahead > 0 ? "ahead of" : "behind");
    else
        error_append(err, "differs from");
    error_append(err, " the server's, which refuses requests for that. Set the clock, as with NTP");
    return true;
}
