#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void error_set(upw_error *err, upw_status code, const char *format, ...) {
    if (!err) return;
    char text[sizeof err->message]; /* An argument may be the old message. */
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    err->code = code;
    memcpy(err->message, text, strlen(text) + 1);
}

void error_prefix(upw_error *err, const char *format, ...) {
    if (!err) return;
    char context[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    error_set(err, err->code, "%s: %s", context, err->message);
}

void error_append(upw_error *err, const char *format, ...) {
    if (!err) return;
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

upw_status error_copy(upw_error *err, const upw_error *from) {
    error_set(err, from->code, "%s", from->message);
    return from->code;
}

void assertion_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "upwell: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}
