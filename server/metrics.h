/* Counters, and their text for Prometheus. Zeroed is ready, and any thread may count. */
#ifndef UPW_SERVER_METRICS_H
#define UPW_SERVER_METRICS_H

#include <stdatomic.h>

#include "pool.h"

enum { MAX_ROUTES = 48, COUNTED_STATUSES = 16, TIME_BUCKETS = 12 };

typedef struct route_metrics {
    atomic_uint_least64_t by_status[COUNTED_STATUSES], by_time[TIME_BUCKETS], nanoseconds;
} route_metrics;

typedef struct metrics {
    route_metrics routes[MAX_ROUTES];
    atomic_uint_least64_t received_bytes, sent_bytes, written_rows;
    atomic_size_t connections, requests, body_bytes; /* Those there are now. */
} metrics;

void metrics_count_request(metrics *m, size_t route, unsigned status, double seconds);
/* `name_of` gives a route's label. */
void metrics_write(const metrics *m, const char *(*name_of)(size_t route), pool *tables,
                   buffer *to);

#endif
