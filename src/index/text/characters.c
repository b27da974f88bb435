/* utf8proc gives a character's category. Which marks and symbols are alphabetic is a property that
 * it lacks, so PCRE2 is asked about each of them, once. */
#include "index/text/characters.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/bits.h"

/* The planes from here to the next bound are set aside for ideographs. */
enum { FIRST_IDEOGRAPH_PLANE = 0x20000, END_OF_IDEOGRAPH_PLANES = 0x3fffe };

static uint64_t alphabetic_marks[FIRST_IDEOGRAPH_PLANE / 64];
static atomic_bool prepared;

static upw_status find_alphabetic_marks(upw_error *err) {
    int problem;
    PCRE2_SIZE offset;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR) "\\p{Alphabetic}", PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF, &problem, &offset, NULL);
    if (!pattern && problem != PCRE2_ERROR_HEAP_FAILED)
        return FAIL(err, UPW_UNSUPPORTED, "Lance's tokenizers need PCRE2 10.40 or later");
    pcre2_match_data *match = pattern ? pcre2_match_data_create(1, NULL) : NULL;
    bool failed = !match;
    for (int32_t c = 0x80; c < FIRST_IDEOGRAPH_PLANE && !failed; c++) {
        if (!character_is_mark(c) && utf8proc_category(c) != UTF8PROC_CATEGORY_SO) continue;
        uint8_t text[4];
        size_t size = (size_t)utf8proc_encode_char(c, text);
        int found = pcre2_match(pattern, text, size, 0, PCRE2_NO_UTF_CHECK, match, NULL);
        if (found >= 0) bit_set(alphabetic_marks, (size_t)c);
        failed = found < 0 && found != PCRE2_ERROR_NOMATCH;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
    return failed ? FAIL_MEMORY(err) : UPW_OK;
}

upw_status characters_prepare(upw_error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (LIKELY(prepared)) return UPW_OK;
    pthread_mutex_lock(&lock);
    upw_status rc = prepared ? UPW_OK : find_alphabetic_marks(err);
    prepared = rc == UPW_OK;
    pthread_mutex_unlock(&lock);
    return rc;
}

bool character_is_alphanumeric_beyond_ascii(int32_t c) {
    if (c >= FIRST_IDEOGRAPH_PLANE) return c < END_OF_IDEOGRAPH_PLANES;
    utf8proc_category_t category = utf8proc_category(c);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) ||
           bit_get(alphabetic_marks, (size_t)c);
}
