/* The few functions of GLib that the engine uses: time zones, digests and base64.
 *
 * Most programs never need them, so the library is loaded on first use and costs nothing at start.
 * Its ABI has been stable since 2.0, and declaring the functions here spares the build its headers.
 * It stays loaded until the process ends. */
#ifndef UPW_BASE_GLIB_H
#define UPW_BASE_GLIB_H

#include "base/error.h"

typedef struct glib_time_zone glib_time_zone;
typedef struct glib_checksum glib_checksum;

enum { GLIB_TIME_UNIVERSAL = 2 };                                    /* Of GTimeType. */
enum { GLIB_MD5, GLIB_SHA1, GLIB_SHA256, GLIB_SHA512, GLIB_SHA384 }; /* GChecksumType. */

/* Each is named as in GLib, without "g_". */
#define GLIB_FUNCTIONS(X)                                                                          \
    X(void *, try_malloc, (size_t size))                                                           \
    X(glib_time_zone *, time_zone_new_identifier, (const char *identifier))                        \
    X(int, time_zone_find_interval, (glib_time_zone * zone, int type, int64_t seconds))            \
    X(int32_t, time_zone_get_offset, (glib_time_zone * zone, int interval))                        \
    X(const char *, time_zone_get_abbreviation, (glib_time_zone * zone, int interval))             \
    X(void, time_zone_unref, (glib_time_zone * zone))                                              \
    X(glib_checksum *, checksum_new, (int type))                                                   \
    X(void, checksum_update, (glib_checksum * sum, const uint8_t *data, ptrdiff_t size))           \
    X(void, checksum_get_digest, (glib_checksum * sum, uint8_t * to, size_t * size))               \
    X(void, checksum_free, (glib_checksum * sum))                                                  \
    X(size_t, base64_encode_step,                                                                  \
      (const uint8_t *from, size_t size, int break_lines, char *to, int *state, int *saved))       \
    X(size_t, base64_encode_close, (int break_lines, char *to, int *state, int *saved))            \
    X(size_t, base64_decode_step,                                                                  \
      (const char *from, size_t size, uint8_t *to, int *state, unsigned *saved))

typedef struct glib {
#define X(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-*) */
    GLIB_FUNCTIONS(X)
#undef X
} glib;

/* UPW_UNSUPPORTED, with the package to install, if the system lacks it. */
STATUS glib_load(const glib **out, upw_error *err);

#endif
