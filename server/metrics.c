#include "metrics.h"

#include <inttypes.h>
#include <jansson.h>

/* Every status that the server sends. */
static const unsigned statuses[COUNTED_STATUSES] = {200, 400, 401, 403, 404, 405, 408, 409,
                                                    413, 415, 421, 429, 501, 503, 507, 500};
/* The last bucket has no bound. */
static const double bounds[TIME_BUCKETS - 1] = {0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                                0.1,     0.25,  1,      5,     30};

void metrics_count_request(metrics *m, size_t route, unsigned status, double seconds) {
    size_t s = 0, b = 0;
    while (s < COUNTED_STATUSES - 1 && statuses[s] != status) s++;
    while (b < COUNT_OF(bounds) && seconds > bounds[b]) b++;
    m->routes[route].by_status[s]++;
    m->routes[route].by_time[b]++;
    m->routes[route].nanoseconds += (uint64_t)(seconds * 1e9);
}

static void put_heading(buffer *to, const char *name, const char *type, const char *help) {
    buffer_printf(to, "# HELP upwell_%s %s\n# TYPE upwell_%s %s\n", name, help, name, type);
}

static void put_single(buffer *to, const char *name, const char *type, const char *help,
                       uint64_t value) {
    put_heading(to, name, type, help);
    buffer_printf(to, "upwell_%s %" PRIu64 "\n", name, value);
}

static void put_statuses(buffer *to, const route_metrics *r, const char *route) {
    for (size_t s = 0; s < COUNTED_STATUSES; s++) {
        uint64_t count = r->by_status[s];
        if (count)
            buffer_printf(to, "upwell_requests_total{route=\"%s\",status=\"%u\"} %" PRIu64 "\n",
                          route, statuses[s], count);
    }
}

static void put_times(buffer *to, const route_metrics *r, const char *route) {
    uint64_t count = 0;
    for (size_t b = 0; b < TIME_BUCKETS; b++) {
        count += r->by_time[b];
        buffer_printf(to, "upwell_request_seconds_bucket{route=\"%s\",le=\"", route);
        if (b < COUNT_OF(bounds))
            buffer_printf(to, "%g", bounds[b]);
        else
            buffer_put(to, "+Inf");
        buffer_printf(to, "\"} %" PRIu64 "\n", count);
    }
    buffer_printf(to, "upwell_request_seconds_sum{route=\"%s\"} %.6f\n", route,
                  (double)r->nanoseconds / 1e9);
    buffer_printf(to, "upwell_request_seconds_count{route=\"%s\"} %" PRIu64 "\n", route, count);
}

static json_int_t number_in(const json_t *stats, const char *part, const char *name) {
    return json_integer_value(json_object_get(part ? json_object_get(stats, part) : stats, name));
}

static json_int_t live_rows(const json_t *stats) {
    return number_in(stats, NULL, "rows");
}

static json_int_t fresh_rows(const json_t *stats) {
    return number_in(stats, "total", "rows") - number_in(stats, "base", "rows");
}

static json_int_t memory_bytes(const json_t *stats) {
    return number_in(stats, NULL, "memory_bytes");
}

static json_int_t is_failing(const json_t *stats) {
    return !json_is_null(json_object_get(stats, "background_error"));
}

/* By the table's name; null for one that fails to tell. */
static json_t *gather_stats(pool *tables) {
    json_t *all = json_object();
    pooled_table **open = pool_share_open(tables);
    for (pooled_table **t = open; *t; t++) {
        char *text = NULL;
        upw_status rc = upw_stats((*t)->table, &text, NULL);
        json_object_set_new(all, (*t)->name,
                            rc == UPW_OK ? json_loads(text, 0, NULL) : json_null());
        upw_free(text);
        pool_release(tables, *t, LEASE_TO_READ, false);
    }
    free(open);
    return all;
}

/* A table's name needs no escaping in a label. */
static void put_tables(buffer *to, pool *tables) {
    static const struct {
        const char *name, *help;
        json_int_t (*read)(const json_t *stats);
    } gauges[] = {
        {"table_rows", "Live rows.", live_rows},
        {"table_fresh_rows", "Rows and deletions that are not yet compacted.", fresh_rows},
        {"table_memory_bytes", "Memory that counts against the budget.", memory_bytes},
        {"table_failing", "1 if the table cannot be read, or its maintenance fails.", is_failing},
    };
    json_t *all = gather_stats(tables), *stats;
    put_single(to, "open_tables", "gauge", "Tables that are open.", json_object_size(all));
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        put_heading(to, gauges[i].name, "gauge", gauges[i].help);
        const char *table;
        json_object_foreach(all, table, stats) {
            if (json_is_null(stats) && gauges[i].read != is_failing) continue;
            buffer_printf(to, "upwell_%s{table=\"%s\"} %" JSON_INTEGER_FORMAT "\n", gauges[i].name,
                          table, gauges[i].read(stats));
        }
    }
    json_decref(all);
}

void metrics_write(const metrics *m, const char *(*name_of)(size_t route), pool *tables,
                   buffer *to) {
    put_heading(to, "requests_total", "counter", "Requests answered.");
    for (size_t i = 0; i < MAX_ROUTES; i++)
        if (m->routes[i].nanoseconds) put_statuses(to, &m->routes[i], name_of(i));
    put_heading(to, "request_seconds", "histogram", "From the headers to the start of the reply.");
    for (size_t i = 0; i < MAX_ROUTES; i++)
        if (m->routes[i].nanoseconds) put_times(to, &m->routes[i], name_of(i));
    put_single(to, "received_bytes_total", "counter", "Bodies of requests.", m->received_bytes);
    put_single(to, "sent_bytes_total", "counter", "Bodies of replies.", m->sent_bytes);
    put_single(to, "written_rows_total", "counter", "Rows and deletions.", m->written_rows);
    put_single(to, "connections", "gauge", "Open connections.", m->connections);
    put_single(to, "requests_in_flight", "gauge", "Requests not yet answered.", m->requests);
    put_single(to, "body_bytes", "gauge", "Memory set aside for requests.", m->body_bytes);
    put_tables(to, tables);
}
