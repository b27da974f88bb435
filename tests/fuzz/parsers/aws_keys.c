/* Any bytes as each kind of reply that holds keys, and as a time and a URL. */
#include "parsers.h"
#include "store/s3/auth/keys.h"
#include "store/s3/environment.h"

void fuzz_aws_keys(slice input) {
    for (keys_format format = KEYS_OF_STS; format <= KEYS_OF_SSO; format++) {
        aws_keys *k = NULL;
        upw_status rc = aws_keys_parse(input, format, &k, NULL);
        ASSERT(rc == (k ? UPW_OK : UPW_IO));
        if (k) ASSERT(*k->id && *k->secret && k->expires_ns >= 0);
        if (k) ASSERT(!strpbrk(k->id, "\r\n") && !strpbrk(either(k->token, ""), "\r\n"));
        aws_keys_unref(k);
    }
    char *text = mem_strndup((const char *)input.data, input.size);
    ASSERT(text && aws_time_ns(text) >= 0);
    slice authority = url_authority(text);
    ASSERT(!memchr(authority.data, '@', authority.size));
    ASSERT(authority.size || !url_is_loopback(text));
    mem_free(text);
}
