/* The routes, and reading a request's target. */
#ifndef UPW_SERVER_ROUTES_H
#define UPW_SERVER_ROUTES_H

#include "request.h"

/* Sets `route`, `names` and `document`. `target` is a path and arguments, percent-encoded. */
STATUS request_route(request *r, const char *method, const char *target, upw_error *err);
/* For the metrics. NULL, for a request that has no route, has a number too. */
size_t route_number(const route *which);

#endif
