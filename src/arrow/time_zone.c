#include "arrow/time_zone.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "arrow/number.h"
#include "arrow/temporal.h"
#include "base/glib.h"
#include "base/thread.h"

/* No zone changed its offset before FIRST_YEAR. From CYCLE_YEAR on, every zone follows a yearly
 * rule, and the 28 years from then hold each of the 14 calendars that a year can have. The table
 * ends with them, and a later year is looked up as the one of those that has its calendar. */
enum { FIRST_YEAR = 1800, CYCLE_YEAR = 2101, END_YEAR = CYCLE_YEAR + 28 };
enum { MAX_NAME_BYTES = 63 };

typedef struct zone_period {
    int64_t start; /* In seconds. The first period also covers all earlier time. */
    int32_t offset;
} zone_period;

/* Immutable once listed, and never freed: tzdata has only some hundreds of names. So it comes from
 * GLib's allocator, and not from one that the caller may take away again. */
typedef struct zone_rules {
    const struct zone_rules *next;
    char name[MAX_NAME_BYTES + 1];
    int64_t end; /* The start of END_YEAR, in seconds. */
    size_t count;
    zone_period periods[];
} zone_rules;

static _Atomic(const zone_rules *) loaded;

static int64_t first_day(int64_t year) {
    return days_from_civil((civil_date){year, 1, 1});
}

/* ---- Loading ---- */

/* Ireland's yearly rule has summer as its standard time, and GMT as the exception. GLib 2.74 takes
 * that offset of zero for a missing one, and supplies an hour more than summer's. This is by how
 * much it is wrong about a period, which then also ends that much too soon. */
static int32_t offset_error(const glib *g, glib_time_zone *zone, int period) {
    const char *abbreviation = g->time_zone_get_abbreviation(zone, period);
    bool is_gmt = abbreviation && strcmp(abbreviation, "GMT") == 0;
    return is_gmt ? g->time_zone_get_offset(zone, period) : 0;
}

/* GLib numbers a zone's periods in order, but does not say where they start. This finds by
 * bisection the starts of those that begin after `low` and no later than `high`. */
static void find_starts(const glib *g, glib_time_zone *zone, int64_t low, int at_low, int64_t high,
                        int at_high, zone_rules *to) {
    if (at_low >= at_high) return;
    if (high - low == 1) {
        to->periods[to->count++] =
            (zone_period){high + offset_error(g, zone, at_low),
                          g->time_zone_get_offset(zone, at_high) - offset_error(g, zone, at_high)};
        return;
    }
    int64_t middle = low + (high - low) / 2;
    int at_middle = g->time_zone_find_interval(zone, GLIB_TIME_UNIVERSAL, middle);
    at_middle = MAX(at_low, MIN(at_middle, at_high));
    find_starts(g, zone, low, at_low, middle, at_middle, to);
    find_starts(g, zone, middle, at_middle, high, at_high, to);
}

static zone_rules *tabulate(const glib *g, glib_time_zone *zone) {
    int64_t start = first_day(FIRST_YEAR) * SECONDS_PER_DAY;
    int64_t end = first_day(END_YEAR) * SECONDS_PER_DAY;
    int first = g->time_zone_find_interval(zone, GLIB_TIME_UNIVERSAL, start);
    int last = g->time_zone_find_interval(zone, GLIB_TIME_UNIVERSAL, end);
    size_t most = 1 + (size_t)MAX(last - first, 0);
    zone_rules *rules = g->try_malloc(sizeof *rules + most * sizeof(zone_period));
    if (!rules) return NULL;
    *rules = (zone_rules){.end = end, .count = 1};
    rules->periods[0] = (zone_period){start, g->time_zone_get_offset(zone, first)};
    find_starts(g, zone, start, first, end, last, rules);
    return rules;
}

/* A name comes from a table or a caller, and becomes part of a path. So it must look like one of
 * tzdata's: without dots it cannot leave the folder, and the capital rules out "localtime" and the
 * zones under "right/", which count leap seconds. */
static bool is_zone_name(const char *name) {
    size_t size =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-/");
    return *name >= 'A' && *name <= 'Z' && !name[size] && size <= MAX_NAME_BYTES &&
           !strstr(name, "//");
}

/* The folder also holds files that are no zones, about which GLib would print a complaint. */
static bool is_zone_file(const char *path) {
    char magic[4];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool whole = read(file, magic, sizeof magic) == sizeof magic;
    close(file);
    return whole && memcmp(magic, "TZif", sizeof magic) == 0;
}

static upw_status load_rules(const char *name, const zone_rules **out, upw_error *err) {
    const char *folder = getenv("TZDIR");
    if (!folder || *folder != '/') folder = "/usr/share/zoneinfo";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!is_zone_name(name) || !is_zone_file(path))
        return FAIL(err, UPW_UNSUPPORTED,
                    "it is neither an offset such as +05:30 nor a name in %s (package tzdata)",
                    folder);
    const glib *g;
    TRY(glib_load(&g, err));
    glib_time_zone *zone = g->time_zone_new_identifier(path);
    if (!zone) return FAIL(err, UPW_UNSUPPORTED, "%s cannot be read", path);
    zone_rules *rules = tabulate(g, zone);
    g->time_zone_unref(zone);
    if (!rules) return FAIL_MEMORY(err);
    memcpy(rules->name, name, strlen(name) + 1);
    rules->next = atomic_load(&loaded);
    atomic_store(&loaded, rules);
    *out = rules;
    return UPW_OK;
}

static const zone_rules *loaded_rules(const char *name) {
    const zone_rules *rules = atomic_load_explicit(&loaded, memory_order_acquire);
    while (rules && strcmp(rules->name, name) != 0) rules = rules->next;
    return rules;
}

bool zone_is_utc(const char *name) {
    if (!name) return true;
    switch (*name | 0x20) {
    case 'u': return is_word(slice_of_text(name), "utc");
    case 'e': return strcmp(name, "Etc/UTC") == 0;
    case 'g': return is_word(slice_of_text(name), "gmt");
    case 'z': return !name[1];
    default: return !*name || strcmp(name, "+00:00") == 0;
    }
}

upw_status time_zone_find(const char *name, time_zone *out, upw_error *err) {
    static mutex loading = PTHREAD_MUTEX_INITIALIZER;
    *out = (time_zone){0};
    if (zone_is_utc(name) || (out->rules = loaded_rules(name)) ||
        temporal_read_offset(slice_of_text(name), &out->offset))
        return UPW_OK;
    mutex_lock(&loading);
    out->rules = loaded_rules(name);
    upw_status rc = out->rules ? UPW_OK : load_rules(name, &out->rules, err);
    mutex_unlock(&loading);
    if (rc == UPW_UNSUPPORTED) error_prefix(err, "cannot use the time zone '%.80s'", name);
    return rc;
}

/* ---- Looking up ---- */

/* The same moment of the year in the table that has the same calendar. */
static int64_t within_cycle(const zone_rules *rules, __int128 seconds) {
    int64_t near = rules->end + (int64_t)((seconds - rules->end) %
                                          ((int64_t)DAYS_PER_400_YEARS * SECONDS_PER_DAY));
    int64_t year = civil_from_days(near / SECONDS_PER_DAY).year, day = first_day(year);
    int64_t like = CYCLE_YEAR;
    while ((day - first_day(like)) % 7 || days_in_month(like, 2) != days_in_month(year, 2)) like++;
    return near - (day - first_day(like)) * SECONDS_PER_DAY;
}

int32_t time_zone_offset(const time_zone *z, __int128 instant) {
    const zone_rules *rules = z->rules;
    if (!rules) return z->offset;
    __int128 seconds = wide_floor_divide(instant, NS_PER_SECOND);
    int64_t at = seconds >= rules->end ? within_cycle(rules, seconds)
                                       : (int64_t)MAX(seconds, rules->periods[0].start);
    const zone_period *period = rules->periods;
    for (size_t count = rules->count; count > 1; count -= count / 2)
        period += period[count / 2].start <= at ? count / 2 : 0;
    return period->offset;
}

__int128 instant_of(const time_zone *z, __int128 wall_time) {
    if (!z->rules) return wall_time - z->offset * NS_PER_SECOND;
    /* No offset reaches a day, so these two lie on either side of any change near the wall time. */
    int32_t before = time_zone_offset(z, wall_time - NS_PER_DAY);
    __int128 early = wall_time - before * NS_PER_SECOND;
    if (time_zone_offset(z, early) == before) return early;
    int32_t after = time_zone_offset(z, wall_time + NS_PER_DAY);
    __int128 late = wall_time - after * NS_PER_SECOND;
    return time_zone_offset(z, late) == after ? late : early;
}
