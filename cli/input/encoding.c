/* ICU's detector names the encoding. It goes by the statistics of prose, which a table of names and
 * numbers is not, so its answer is overruled in two cases:
 *
 * 1. English text in UTF-8 with one "é" scores higher as Latin-1 than as UTF-8. Text that decodes
 *    as UTF-8 is therefore UTF-8.
 * 2. A list of Spanish or Danish names often scores highest as Latin-2, and a few accents can score
 *    as anything. Text in a Latin alphabet, or with few other words, is therefore Windows-1252. */
#include "input/encoding.h"

#include <dlfcn.h>
#include <unicode/ucsdet.h>
#include <utf8proc.h>

/* ICU is loaded on demand, since linking it would double the time that every command takes to
 * start. Its header gives each function's name the number of its release. */
#define ICU_FUNCTIONS(X)                                                                           \
    X(ucsdet_open)                                                                                 \
    X(ucsdet_setText)                                                                              \
    X(ucsdet_detectAll)                                                                            \
    X(ucsdet_getConfidence)                                                                        \
    X(ucsdet_getName)                                                                              \
    X(ucsdet_close)
#define ICU_POINTER(name) __typeof__(name) *(name);
#define ICU_QUOTED(name) #name
#define ICU_LOAD(name) &&(icu.name = (__typeof__(icu.name))dlsym(library, ICU_QUOTED(name)))

static struct { ICU_FUNCTIONS(ICU_POINTER) } icu;

upw_status load_detector(upw_error *err) {
    if (icu.ucsdet_close) return UPW_OK;
    void *library = dlopen("libicui18n.so." U_ICU_VERSION_SHORT, RTLD_NOW);
    if (library ICU_FUNCTIONS(ICU_LOAD)) return UPW_OK;
    return FAIL(err, UPW_UNSUPPORTED,
                "%s; install libicu" U_ICU_VERSION_SHORT ", or give --encoding", dlerror());
}

/* Of 100. ICU gives 10 to any encoding that the bytes merely do not rule out, and UTF-16 10 more
 * for each Latin character. */
enum { MIN_CONFIDENCE = 11, MIN_WIDE_CONFIDENCE = 30 };
enum { WIDE_SAMPLE_BYTES = 32, MIN_PAIRS = 12 };

/* ICU's name, and iconv's where that differs. The list ends with an empty entry. */
typedef struct charset {
    const char *detected, *converted;
} charset;

static const charset wide_charsets[] = {
    {"UTF-16LE"}, {"UTF-16BE"}, {"UTF-32LE"}, {"UTF-32BE"}, {0}};

/* Files come from Windows, whose code pages extend Shift JIS and EUC-KR. */
static const charset non_latin_charsets[] = {{"Shift_JIS", "CP932"},
                                             {"EUC-KR", "CP949"},
                                             {"EUC-JP"},
                                             {"GB18030"},
                                             {"Big5"},
                                             {"windows-1251"},
                                             {"KOI8-R"},
                                             {"ISO-8859-5"},
                                             {"windows-1253"},
                                             {"ISO-8859-7"},
                                             {"windows-1255"},
                                             {"ISO-8859-8"},
                                             {"ISO-8859-8-I", "ISO-8859-8"},
                                             {"windows-1256"},
                                             {"ISO-8859-6"},
                                             {0}};

/* The first of ICU's `most_matches` best that is among the charsets, or NULL. */
static const char *ask_icu(span sample, const charset *charsets, int32_t most_matches,
                           int32_t least_confidence) {
    UErrorCode status = U_ZERO_ERROR;
    int32_t count = 0;
    UCharsetDetector *detector = icu.ucsdet_open(&status);
    icu.ucsdet_setText(detector, sample.data, (int32_t)sample.size, &status);
    const UCharsetMatch **matches = icu.ucsdet_detectAll(detector, &count, &status);
    const char *found = NULL;
    for (int32_t i = 0; U_SUCCESS(status) && i < MIN(count, most_matches) && !found; i++) {
        if (icu.ucsdet_getConfidence(matches[i], &status) < least_confidence) break;
        const char *name = icu.ucsdet_getName(matches[i], &status);
        for (const charset *c = charsets; c->detected; c++)
            if (strcmp(name, c->detected) == 0) found = c->converted ? c->converted : c->detected;
    }
    icu.ucsdet_close(detector);
    return found;
}

const char *detect_wide_encoding(span head) {
    head.size = MIN(head.size, WIDE_SAMPLE_BYTES);
    return ask_icu(head, wide_charsets, INT32_MAX, MIN_WIDE_CONFIDENCE);
}

size_t count_ascii(span text) {
    size_t at = 0;
    for (uint64_t words[4]; at + sizeof words <= text.size; at += sizeof words) {
        memcpy(words, text.data + at, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & UINT64_MAX / 255 << 7) break;
    }
    while (at < text.size && !(text.data[at] & 0x80)) at++;
    return at;
}

/* A majority decides, so that one damaged byte in UTF-8 is an error and garbles nothing else. */
static bool is_mostly_utf8(span text) {
    int64_t lead = 0;
    while ((text = span_after(text, count_ascii(text))).size) {
        int32_t c;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, &c);
        lead += size > 0 ? 1 : -1;
        text = span_after(text, size > 0 ? (size_t)size : 1);
    }
    return lead >= 0;
}

const char *detect_encoding(span sample) {
    if (is_mostly_utf8(sample)) return "UTF-8";
    /* Western accents mostly stand alone among ASCII letters; other scripts come in runs. */
    size_t pairs = 0;
    for (size_t i = 1; i < sample.size; i++)
        pairs += (sample.data[i - 1] & sample.data[i] & 0x80) != 0;
    const char *found =
        pairs < MIN_PAIRS ? NULL : ask_icu(sample, non_latin_charsets, 1, MIN_CONFIDENCE);
    return found ? found : "Windows-1252";
}
