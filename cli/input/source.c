/* Three stages, each of which hands bytes straight through when it has nothing to do:
 *
 *   descriptor -> [stored] -> gzip or zstd -> [plain] -> iconv -> caller
 *
 * The buffers hold what a stage has looked at and not yet used. ASCII is handed through as it
 * comes, and the encoding is detected from the first other byte on. */
#include "input/source.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "input/encoding.h"
#include "terminal.h"

enum { BLOCK_BYTES = 128 << 10, PAUSE_MS = 10, WAKE_MS = 50, MAGIC_BYTES = 8 };

typedef enum { PACKED_NOT, PACKED_GZIP, PACKED_ZSTD } packing;
typedef enum { TEXT_ASCII, TEXT_AS_IS, TEXT_CONVERTED } text_mode;

struct source {
    const char *path, *given_encoding, *encoding;
    int descriptor;
    bool regular, arrow, told_encoding;
    off_t origin;
    uint64_t size;
    atomic_uint_least64_t position;
    atomic_bool abandoned;
    buffer stored, plain;
    packing packing;
    z_stream gzip;
    ZSTD_DStream *zstd;
    bool inside_frame, output_waits;
    text_mode mode;
    iconv_t converter;
};

typedef upw_status stage(source *s, char *into, size_t room, size_t *got, upw_error *err);

static bool is_readable(const source *s, int wait_ms) {
    struct pollfd waited = {.fd = s->descriptor, .events = POLLIN};
    return s->regular || poll(&waited, 1, wait_ms) > 0;
}

static upw_status read_descriptor(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    for (;;) {
        TRY(check_interrupt(err));
        if (s->abandoned) return FAIL(err, UPW_CANCELLED, "reading was stopped");
        if (!is_readable(s, WAKE_MS)) continue;
        ssize_t count = read(s->descriptor, into, room);
        if (count >= 0) {
            *got = (size_t)count;
            s->position += *got;
            return UPW_OK;
        }
        if (errno != EINTR && errno != EAGAIN) return FAIL(err, UPW_IO, "%s", strerror(errno));
    }
}

static upw_status read_more(source *s, stage *from, buffer *to, bool *ended, upw_error *err) {
    size_t got;
    TRY(from(s, buffer_room(to, BLOCK_BYTES), BLOCK_BYTES, &got, err));
    to->size += got;
    *ended = got == 0;
    return UPW_OK;
}

/* A line break ends the wait, since the writer of a short line may be waiting for an answer. */
static upw_status look_ahead(source *s, stage *from, buffer *to, upw_error *err) {
    bool ended = false;
    while (!ended && to->size < MAGIC_BYTES && !memchr(buffer_span(to).data, '\n', to->size))
        TRY(read_more(s, from, to, &ended, err));
    return UPW_OK;
}

static size_t hand_over(buffer *from, char *into, size_t room) {
    size_t size = MIN(from->size, room);
    memcpy(into, from->data, size);
    buffer_drop_front(from, size);
    return size;
}

static upw_status unpack_gzip(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    z_stream *z = &s->gzip;
    z->next_in = (Bytef *)s->stored.data;
    z->avail_in = (uInt)s->stored.size;
    z->next_out = (Bytef *)into;
    z->avail_out = (uInt)room;
    int outcome = inflate(z, Z_NO_FLUSH);
    if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR)
        return INVALID(err, "the gzip data is damaged: %s", z->msg ? z->msg : zError(outcome));
    *got = room - z->avail_out;
    buffer_drop_front(&s->stored, s->stored.size - z->avail_in);
    s->inside_frame = outcome != Z_STREAM_END;
    if (!s->inside_frame) inflateReset(z);
    return UPW_OK;
}

static upw_status unpack_zstd(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    ZSTD_inBuffer in = {s->stored.data, s->stored.size, 0};
    ZSTD_outBuffer out = {into, room, 0};
    size_t outcome = ZSTD_decompressStream(s->zstd, &out, &in);
    if (ZSTD_isError(outcome))
        return INVALID(err, "the zstd data is damaged: %s", ZSTD_getErrorName(outcome));
    *got = out.pos;
    buffer_drop_front(&s->stored, in.pos);
    s->inside_frame = outcome != 0;
    return UPW_OK;
}

static upw_status read_unpacked(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    if (s->packing == PACKED_NOT) {
        if (!s->stored.size) return read_descriptor(s, into, room, got, err);
        *got = hand_over(&s->stored, into, room);
        return UPW_OK;
    }
    room = MIN(room, 1 << 30);
    for (*got = 0; *got == 0;) {
        bool ended = false;
        if (!s->stored.size && !s->output_waits)
            TRY(read_more(s, read_descriptor, &s->stored, &ended, err));
        if (ended) return s->inside_frame ? INVALID(err, "the compressed data is cut off") : UPW_OK;
        TRY((s->packing == PACKED_GZIP ? unpack_gzip : unpack_zstd)(s, into, room, got, err));
        s->output_waits = s->inside_frame && *got == room;
    }
    return UPW_OK;
}

static upw_status detect_packing(source *s, upw_error *err) {
    TRY(look_ahead(s, read_descriptor, &s->stored, err));
    span head = buffer_span(&s->stored);
    if (span_starts(head, "\x1f\x8b")) {
        if (inflateInit2(&s->gzip, 16 + MAX_WBITS) != Z_OK)
            return FAIL(err, UPW_NO_MEMORY, "out of memory");
        s->packing = PACKED_GZIP;
    } else if (span_starts(head, "\x28\xb5\x2f\xfd") || span_starts(head, "\x50\x2a\x4d\x18")) {
        s->zstd = ZSTD_createDStream();
        if (!s->zstd) return FAIL(err, UPW_NO_MEMORY, "out of memory");
        s->packing = PACKED_ZSTD;
    }
    return UPW_OK;
}

static upw_status refuse_other_formats(span head, upw_error *err) {
    static const struct {
        const char *magic, *advice;
    } formats[] = {
        {"PAR1\x15", "a Parquet file. Pipe it in as Arrow: python -c 'import sys, polars; "
                     "polars.read_parquet(sys.argv[1]).write_ipc_stream(sys.stdout.buffer)' FILE "
                     "| upwell upsert TABLE - (or: upwell create TABLE --from -)"},
        {"PK\x03\x04", "a spreadsheet (.xlsx, .ods) or a zip archive. Save the sheet as CSV, or "
                       "unzip the archive"},
        {"\xd0\xcf\x11\xe0", "an Excel spreadsheet (.xls). Save the sheet as CSV"},
        {"SQLite f", "an SQLite database. Export a table with: sqlite3 -csv -header FILE 'SELECT "
                     "* FROM name'"},
        {"\xfd\x37zXZ", "compressed with xz. Pipe it through: xz -dc"},
        {"BZh91AY", "compressed with bzip2. Pipe it through: bzip2 -dc"},
        {"%PDF-", "a PDF document. Export its table as CSV"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_starts(head, formats[i].magic))
            return FAIL(err, UPW_UNSUPPORTED, "this is %s", formats[i].advice);
    return UPW_OK;
}

static upw_status convert_from(source *s, const char *encoding, upw_error *err) {
    s->mode = TEXT_AS_IS;
    if (is_one_of(span_of(encoding), "utf-8|utf8")) return UPW_OK;
    s->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)s->converter == -1)
        return INVALID(err, "the encoding '%s' is unknown; `iconv -l` lists them", encoding);
    s->encoding = encoding;
    s->mode = TEXT_CONVERTED;
    return UPW_OK;
}

static upw_status detect_content(source *s, upw_error *err) {
    TRY(detect_packing(s, err));
    TRY(look_ahead(s, read_unpacked, &s->plain, err));
    span head = buffer_span(&s->plain);
    TRY(refuse_other_formats(head, err));
    /* A stream that was cut inside its first word is still Arrow, and is refused as such. */
    s->arrow = (head.size && memcmp(head.data, "\xff\xff\xff\xff", MIN(head.size, 4)) == 0) ||
               (head.size > 6 && memcmp(head.data, "ARROW1", 7) == 0);
    const char *encoding =
        s->arrow || span_starts(head, "\xef\xbb\xbf") ? "utf-8" : s->given_encoding;
    if (!encoding) {
        TRY(load_detector(err));
        encoding = detect_wide_encoding(head);
    }
    return encoding ? convert_from(s, encoding, err) : UPW_OK;
}

static upw_status settle_encoding(source *s, upw_error *err) {
    TRY(look_ahead(s, read_unpacked, &s->plain, err));
    /* A pipe is not waited for, since its writer may be waiting for these rows to be committed. */
    for (bool ended = !s->regular; !ended && s->plain.size < BLOCK_BYTES / 2;)
        TRY(read_more(s, read_unpacked, &s->plain, &ended, err));
    TRY(convert_from(s, detect_encoding(buffer_span(&s->plain)), err));
    if (s->mode == TEXT_CONVERTED && !s->told_encoding)
        note("%s is not UTF-8, and is read as %s; --encoding names another", s->path, s->encoding);
    s->told_encoding = true;
    return UPW_OK;
}

static upw_status read_converted(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    for (bool ended = false;;) {
        char *in = buffer_text(&s->plain), *out = into;
        size_t in_left = s->plain.size, out_left = room;
        bool invalid =
            iconv(s->converter, &in, &in_left, &out, &out_left) == (size_t)-1 && errno == EILSEQ;
        buffer_drop_front(&s->plain, s->plain.size - in_left);
        *got = room - out_left;
        if (*got || (ended && !in_left)) return UPW_OK;
        if (invalid || ended)
            return INVALID(err, "the text is not valid %s; --encoding names another encoding",
                           s->encoding);
        TRY(read_more(s, read_unpacked, &s->plain, &ended, err));
    }
}

upw_status source_read(source *s, char *into, size_t room, size_t *got, upw_error *err) {
    if (s->mode == TEXT_ASCII && s->plain.size && s->plain.data[0] & 0x80)
        TRY(settle_encoding(s, err));
    if (s->mode == TEXT_CONVERTED) return read_converted(s, into, room, got, err);
    if (s->plain.size) {
        if (s->mode == TEXT_ASCII) room = MIN(room, count_ascii(buffer_span(&s->plain)));
        *got = hand_over(&s->plain, into, room);
        return UPW_OK;
    }
    TRY(read_unpacked(s, into, room, got, err));
    size_t ascii = s->mode == TEXT_ASCII ? count_ascii((span){into, *got}) : *got;
    if (ascii == *got) return UPW_OK;
    buffer_add(&s->plain, (span){into + ascii, *got - ascii});
    return (*got = ascii) ? UPW_OK : source_read(s, into, room, got, err);
}

bool source_pauses(source *s) {
    return !s->stored.size && !s->plain.size && !s->output_waits && !is_readable(s, PAUSE_MS);
}

static upw_status copy_to(source *s, int descriptor, const char *folder, upw_error *err) {
    for (bool ended = false; !ended;) {
        TRY(read_more(s, read_descriptor, &s->stored, &ended, err));
        while (s->stored.size) {
            ssize_t written = write(descriptor, s->stored.data, s->stored.size);
            if (written < 0)
                return FAIL(err, UPW_IO, "cannot keep a copy in %s (TMPDIR): %s", folder,
                            strerror(errno));
            buffer_drop_front(&s->stored, (size_t)written);
        }
    }
    return UPW_OK;
}

static upw_status spool(source *s, upw_error *err) {
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    buffer name = {0};
    buffer_printf(&name, "%s/upwell-XXXXXX", folder);
    int copy = mkostemp(buffer_text(&name), O_CLOEXEC), cause = errno;
    if (copy >= 0) unlink(name.data);
    buffer_free(&name);
    if (copy < 0)
        return FAIL(err, UPW_IO, "cannot make a file in %s (TMPDIR): %s", folder, strerror(cause));
    upw_status rc = copy_to(s, copy, folder, err);
    close(s->descriptor);
    s->descriptor = copy;
    s->regular = true;
    s->size = s->position;
    return rc;
}

static void forget_content(source *s) {
    if (s->packing == PACKED_GZIP) inflateEnd(&s->gzip);
    if (s->packing == PACKED_ZSTD) ZSTD_freeDStream(s->zstd);
    if (s->mode == TEXT_CONVERTED) iconv_close(s->converter);
    s->packing = PACKED_NOT;
    s->mode = TEXT_ASCII;
    s->stored.size = s->plain.size = 0;
    s->inside_frame = s->output_waits = false;
}

upw_status source_rewind(source *s, upw_error *err) {
    forget_content(s);
    s->position = 0;
    s->abandoned = false;
    if (lseek(s->descriptor, s->origin, SEEK_SET) < 0)
        return FAIL(err, UPW_IO, "cannot be read again: %s", strerror(errno));
    return detect_content(s, err);
}

static upw_status start(source *s, bool streamed, upw_error *err) {
    struct stat facts;
    if (s->descriptor < 0 || fstat(s->descriptor, &facts) != 0)
        return FAIL(err, UPW_IO, "%s", strerror(errno));
    if (S_ISDIR(facts.st_mode)) return INVALID(err, "this is a folder, not a file of rows");
    s->regular = S_ISREG(facts.st_mode);
    if (s->regular) {
        s->origin = lseek(s->descriptor, 0, SEEK_CUR);
        s->size = (uint64_t)facts.st_size;
    }
    if (s->regular || streamed) return detect_content(s, err);
    TRY(spool(s, err));
    return source_rewind(s, err);
}

upw_status source_open(const char *path, const char *encoding, bool streamed, source **out,
                       upw_error *err) {
    source *s = allocate(1, sizeof *s);
    bool standard = strcmp(path, "-") == 0;
    s->path = standard ? "standard input" : path;
    s->given_encoding = encoding;
    s->descriptor = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    upw_status rc = start(s, streamed, err);
    if (rc == UPW_OK)
        *out = s;
    else
        source_close(s);
    return rc;
}

void source_close(source *s) {
    if (!s) return;
    forget_content(s);
    if (s->descriptor >= 0) close(s->descriptor);
    buffer_free(&s->stored);
    buffer_free(&s->plain);
    free(s);
}

bool source_is_arrow(const source *s) {
    return s->arrow;
}

void source_abandon(source *s) {
    s->abandoned = true;
}

uint64_t source_position(const source *s) {
    return s->position;
}

uint64_t source_size(const source *s) {
    return s->size;
}
