#include "json_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_DATE_MS 8.64e15

bool holds_json(const upw_field *field) {
    const char *extension = upw_field_extension(field);
    return extension && strcmp(extension, UPW_EXTENSION_JSON) == 0;
}

/* A failed write shows in ferror, which append_json looks at once. */
typedef struct writer {
    job *job;
    const char *column;
    FILE *text;
} writer;

static upw_status refuse(const writer *w, const char *what) {
    return job_fail(w->job, UPW_INVALID, "column '%s': JSON cannot hold %s", w->column, what);
}

static void write_string(const writer *w, wire text) {
    fputc('"', w->text);
    for (size_t i = 0; i + 1 < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c < ' ' || c == '"' || c == '\\')
            fprintf(w->text, "\\u%04x", c);
        else
            putc_unlocked(c, w->text);
    }
    fputc('"', w->text);
}

static upw_status write_date(const writer *w, double ms) {
    if (!(fabs(ms) <= MAX_DATE_MS)) return refuse(w, "an invalid date");
    time_t seconds = (time_t)floor(ms / 1000);
    struct tm t;
    if (!gmtime_r(&seconds, &t)) return refuse(w, "a date that is out of range");
    fprintf(w->text, "\"%04d-%02d-%02dT%02d:%02d:%02d.%03dZ\"", t.tm_year + 1900, t.tm_mon + 1,
            t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec, (int)(ms - (double)seconds * 1000));
    return UPW_OK;
}

static upw_status write_scalar(const writer *w, wire value) {
    upw_value scalar = wire_scalar(w->job, value);
    switch (scalar.kind) {
    case UPW_NULL: fputs("null", w->text); break;
    case UPW_BOOL: fputs(scalar.as.boolean ? "true" : "false", w->text); break;
    case UPW_INT: fprintf(w->text, "%" PRId64, scalar.as.integer); break;
    case UPW_UINT: fprintf(w->text, "%" PRIu64, scalar.as.uinteger); break;
    case UPW_FLOAT:
        if (!isfinite(scalar.as.real)) return refuse(w, "NaN or infinity");
        fprintf(w->text, "%.17g", scalar.as.real);
        break;
    default: return refuse(w, "bytes");
    }
    return w->job->failure;
}

/* wire.ts bounds the depth. */
static upw_status write_value(const writer *w, wire value) {
    if (value.tag == WIRE_DATE) return write_date(w, wire_number(value));
    if (value.tag == WIRE_TEXT) {
        write_string(w, value);
        return UPW_OK;
    }
    bool is_object = value.tag == WIRE_OBJECT;
    if (!is_object && value.tag != WIRE_LIST) return write_scalar(w, value);
    fputc(is_object ? '{' : '[', w->text);
    wire part;
    for (size_t i = 0; wire_next(&value, &part); i++) {
        bool is_name = is_object && i % 2 == 0;
        if (is_name && part.tag != WIRE_TEXT) return refuse(w, "a key that is not a string");
        if (i) fputc(is_object && !is_name ? ':' : ',', w->text);
        TRY(write_value(w, part));
    }
    fputc(is_object ? '}' : ']', w->text);
    return UPW_OK;
}

upw_status append_json(job *j, upw_builder *builder, const upw_field *field, wire value) {
    char *text = NULL;
    size_t size = 0;
    writer w = {j, upw_field_name(field), open_memstream(&text, &size)};
    if (!w.text) return job_fail(j, UPW_NO_MEMORY, "out of memory");
    upw_status rc = write_value(&w, value);
    bool failed = ferror(w.text);
    if ((fclose(w.text) != 0 || failed) && rc == UPW_OK)
        rc = job_fail(j, UPW_NO_MEMORY, "out of memory");
    if (rc == UPW_OK)
        rc = upw_builder_append(builder, (upw_value){UPW_TEXT, .as.bytes = {text, size}}, &j->err);
    free(text);
    return rc;
}
