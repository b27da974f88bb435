#include "base/glib.h"

#include <dlfcn.h>
#include <pthread.h>

#define NEEDED "GLib 2.68 or later is needed (apt-get install libglib2.0-0)"

static glib functions;
static upw_error failure;

static upw_status bind_functions(upw_error *err) {
    /* The self-contained wheel links a copy of its own, under another file name. */
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "g_time_zone_new_identifier") &&
        !(library = dlopen("libglib-2.0.so.0", RTLD_LAZY | RTLD_LOCAL)))
        return FAIL(err, UPW_UNSUPPORTED, NEEDED ": %s", dlerror());
#define X(result, name, parameters)                                                                \
    if (!(functions.name = dlsym(library, "g_" #name)))                                            \
        return FAIL(err, UPW_UNSUPPORTED, NEEDED ": this one lacks g_" #name);
    GLIB_FUNCTIONS(X)
#undef X
    return UPW_OK;
}

static void load(void) {
    failure.code = bind_functions(&failure);
}

upw_status glib_load(const glib **out, upw_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *out = &functions;
    return failure.code == UPW_OK ? UPW_OK : error_copy(err, &failure);
}
