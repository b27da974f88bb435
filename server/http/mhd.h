/* libmicrohttpd, loaded on demand. Linking it would make every other command load GnuTLS too. */
#ifndef UPW_SERVER_MHD_H
#define UPW_SERVER_MHD_H

#include <microhttpd.h>

#include "support.h"

#define MHD_FUNCTIONS(X)                                                                           \
    X(add_response_header)                                                                         \
    X(create_response_from_buffer)                                                                 \
    X(create_response_from_callback)                                                               \
    X(destroy_response)                                                                            \
    X(get_connection_info)                                                                         \
    X(lookup_connection_value)                                                                     \
    X(queue_response)                                                                              \
    X(quiesce_daemon)                                                                              \
    X(set_connection_option)                                                                       \
    X(start_daemon)                                                                                \
    X(stop_daemon)

#define MHD_POINTER(name) __typeof__(MHD_##name) *(name);

/* `mhd.start_daemon` is MHD_start_daemon, and so on. */
extern struct mhd_library { MHD_FUNCTIONS(MHD_POINTER) } mhd;

STATUS mhd_load(upw_error *err);

#endif
