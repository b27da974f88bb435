/* Any text, as a Host header and as a line of /proc/net/tcp. */
#include "http/caller.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    address from, to;
    upw_error err;
    if (address_parse("127.0.0.1:40000", &from, &err) != UPW_OK ||
        address_parse("127.0.0.1:8470", &to, &err) != UPW_OK)
        abort();
    char *text = span_copy((span){(const char *)data, size});
    uid_t user;
    if (host_is_loopback(text) && strpbrk(text, "/@ ")) abort();
    if (socket_line_user(text, &from, &to, &user) && !strstr(text, "0100007F:9C40")) abort();
    free(text);
    return 0;
}
