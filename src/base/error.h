/* Errors: a status that cannot be ignored, and a message in the caller's upw_error.
 *
 * Three idioms serve everywhere: `return FAIL(...)`, `TRY(...)` to pass a failure up, and
 * `CHECK(...)` to jump to the function's `done:` label with the status in `rc`. */
#ifndef UPW_BASE_ERROR_H
#define UPW_BASE_ERROR_H

#include "upwell.h"

#define STATUS UPW_MUST_USE upw_status
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define COUNT_OF(a) (sizeof(a) / sizeof((a)[0]))
/* For a loop over items that may be NULL when there are none: C forbids even adding 0 to NULL. */
#define END_OF(items, count) ((count) ? (items) + (count) : (items))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* `err` may be NULL in all of these. */
void error_set(upw_error *err, upw_status code, const char *format, ...) PRINTF(3, 4);
/* Puts "CONTEXT: " before the message. */
void error_prefix(upw_error *err, const char *format, ...) PRINTF(2, 3);
/* Adds text after the message. */
void error_append(upw_error *err, const char *format, ...) PRINTF(2, 3);
/* Hands on an error kept from earlier, and returns its code. */
upw_status error_copy(upw_error *err, const upw_error *from);

/* For a step on the way to a write: whatever became of the step, the write did not happen. */
static inline upw_status error_as_not_done(upw_status rc, upw_error *err) {
    if (rc != UPW_OUTCOME_UNKNOWN) return rc;
    if (err) err->code = UPW_IO;
    return UPW_IO;
}

#define FAIL(err, code, ...) (error_set(err, code, __VA_ARGS__), (code))
#define FAIL_MEMORY(err) FAIL(err, UPW_NO_MEMORY, "out of memory")

#define TRY(call)                                                                                  \
    do {                                                                                           \
        upw_status try_rc_ = (call);                                                               \
        if (UNLIKELY(try_rc_ != UPW_OK)) return try_rc_;                                           \
    } while (0)

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (UNLIKELY((rc = (call)) != UPW_OK)) goto done;                                          \
    } while (0)

/* For our own mistakes only, never for input. It stays on in release builds. */
_Noreturn void assertion_failed(const char *condition, const char *file, int line);
#define ASSERT(condition)                                                                          \
    (LIKELY(condition) ? (void)0 : assertion_failed(#condition, __FILE__, __LINE__))

#endif
