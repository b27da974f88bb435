/* Time zones, by the names that Arrow gives them: "UTC", an offset such as "+05:30", or a name in
 * the system's tzdata such as "Asia/Tokyo".
 *
 * An *instant* counts nanoseconds from 1970-01-01 00:00 UTC. A *wall time* is what a clock in the
 * zone shows, counted as if that clock were in UTC.
 *
 * GLib reads a named zone once in a process. Its changes of offset go into a table, which answers
 * every later question without a lock or a library call. */
#ifndef UPW_ARROW_TIME_ZONE_H
#define UPW_ARROW_TIME_ZONE_H

#include "arrow/schema.h"

/* Zeroed is UTC. It owns nothing. */
typedef struct time_zone {
    const struct zone_rules *rules; /* NULL if the offset never changes. */
    int32_t offset;                 /* Then, the seconds east of UTC. */
} time_zone;

/* Also true of NULL and of the empty name. It loads nothing. */
bool zone_is_utc(const char *name);

/* Whether the type is a timestamp whose wall times may differ from its instants. */
static inline bool field_has_local_zone(const field *f) {
    return f->zone && !zone_is_utc(f->zone);
}

/* UPW_UNSUPPORTED if the system does not know the zone. */
STATUS time_zone_find(const char *name, time_zone *out, upw_error *err);

/* The seconds east of UTC at that instant. */
int32_t time_zone_offset(const time_zone *z, __int128 instant);

static inline __int128 wall_time_of(const time_zone *z, __int128 instant) {
    return instant + (z->rules ? time_zone_offset(z, instant) : z->offset) * INT64_C(1000000000);
}

/* When clocks go back, a wall time comes twice, and this gives the first. When they go forward over
 * it, it is read with the offset from before, so a skipped 02:30 is 03:30. These are the rules of
 * RFC 5545, and of Python's zoneinfo. */
__int128 instant_of(const time_zone *z, __int128 wall_time);

#endif
