#include "http/mhd.h"

#include <dlfcn.h>

#define SONAME "libmicrohttpd.so.12"
#define LOAD(name) &&(mhd.name = (__typeof__(mhd.name))dlsym(library, "MHD_" #name))

struct mhd_library mhd;

upw_status mhd_load(upw_error *err) {
    void *library = dlopen(SONAME, RTLD_NOW);
    if (library MHD_FUNCTIONS(LOAD)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED, "%s; the server needs it: apt-get install libmicrohttpd12",
                dlerror());
}
