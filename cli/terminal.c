#include "terminal.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

static atomic_int caught_signal;
static bool quiet;

/* The lock guards the bar, and keeps messages from landing inside it. */
static pthread_mutex_t error_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *label; /* NULL while there is no bar. */
    progress_unit unit;
    double started, next_drawing;
    bool visible;
} bar;

upw_status write_output(span text, upw_error *err) {
    while (text.size) {
        ssize_t written = write(STDOUT_FILENO, text.data, text.size);
        if (written >= 0)
            text = span_after(text, (size_t)written);
        else if (errno == EPIPE)
            return FAIL(err, UPW_CANCELLED, "the output was closed");
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return FAIL(err, UPW_IO, "cannot write the output: %s", strerror(errno));
    }
    return UPW_OK;
}

upw_status print_buffer(buffer *text, upw_error *err) {
    upw_status rc = write_output(buffer_span(text), err);
    buffer_free(text);
    return rc;
}

upw_status close_output(upw_error *err) {
    if (close(STDOUT_FILENO) == 0 || errno == EBADF || errno == EINTR) return UPW_OK;
    return FAIL(err, UPW_IO, "cannot write the output: %s", strerror(errno));
}

bool output_is_terminal(void) {
    return isatty(STDOUT_FILENO);
}

static size_t width_of(int descriptor) {
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col) return size.ws_col;
    const char *columns = getenv("COLUMNS");
    long width = columns ? strtol(columns, NULL, 10) : 0;
    if (width > 0) return (size_t)width;
    return isatty(descriptor) ? 80 : SIZE_MAX;
}

size_t output_width(void) {
    return width_of(STDOUT_FILENO);
}

/* An invalid byte is taken alone, as -1. */
static size_t next_character(span text, int32_t *character) {
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, character);
    return size > 0 ? (size_t)size : 1;
}

static bool steers_terminal(int32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

void put_printable(buffer *to, span text) {
    while (text.size) {
        int32_t c;
        size_t size = next_character(text, &c);
        if (!steers_terminal(c))
            buffer_add(to, (span){text.data, size});
        else if (c == '\n' || c == '\r' || c == '\t')
            buffer_put(to, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (size == 1)
            buffer_printf(to, "\\x%02x", (uint8_t)text.data[0]);
        else
            buffer_printf(to, "\\u%04x", (unsigned)c);
        text = span_after(text, size);
    }
}

static size_t measure(span text, size_t most, size_t *width) {
    size_t at = 0;
    for (*width = 0; at < text.size;) {
        int32_t c;
        size_t size = next_character(span_after(text, at), &c);
        size_t columns = c < 0x7f ? 1 : (size_t)utf8proc_charwidth(c);
        if (*width + columns > most) break;
        *width += columns;
        at += size;
    }
    return at;
}

size_t display_width(span text) {
    size_t width;
    measure(text, SIZE_MAX, &width);
    return width;
}

span clip_to_width(span text, size_t width) {
    size_t taken;
    return (span){text.data, measure(text, width, &taken)};
}

static void erase_bar(void) {
    if (bar.visible) fputs("\r\033[K", stderr);
    bar.visible = false;
}

static void tell(const char *prefix, const char *format, va_list arguments) {
    char message[4096];
    vsnprintf(message, sizeof message, format, arguments);
    buffer line = {0};
    put_printable(&line, span_of(message));
    pthread_mutex_lock(&error_lock);
    erase_bar();
    fprintf(stderr, "%s%s\n", prefix, buffer_text(&line));
    pthread_mutex_unlock(&error_lock);
    buffer_free(&line);
}

#define TELL(prefix, format)                                                                       \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        tell(prefix, format, arguments);                                                           \
        va_end(arguments);                                                                         \
    } while (0)

void complain(const char *format, ...) {
    TELL("upwell: ", format);
}

void warn(const char *format, ...) {
    TELL("upwell: warning: ", format);
}

void note(const char *format, ...) {
    if (!quiet) TELL("upwell: note: ", format);
}

bool shows_summaries(void) {
    return !quiet && isatty(STDERR_FILENO);
}

void summarize(const char *format, ...) {
    if (shows_summaries()) TELL("", format);
}

void be_quiet(void) {
    quiet = true;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_start(const char *label, progress_unit unit) {
    const char *kind = getenv("TERM");
    if (quiet || !isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0)) return;
    pthread_mutex_lock(&error_lock);
    bar.label = label;
    bar.unit = unit;
    bar.started = seconds_now();
    bar.next_drawing = bar.started + 0.25;
    pthread_mutex_unlock(&error_lock);
}

static short_text amount(uint64_t number) {
    return bar.unit == PROGRESS_BYTES ? byte_size(number) : counted(number, "row");
}

static void draw_bar(uint64_t done, uint64_t total, double elapsed) {
    enum { CELLS = 20 };
    buffer line = {0};
    buffer_printf(&line, "%s ", bar.label);
    double share = total ? MIN((double)done / (double)total, 1) : 0;
    if (total) {
        size_t filled = (size_t)(share * CELLS);
        buffer_repeat(&line, "█", filled);
        buffer_repeat(&line, "░", CELLS - filled);
        buffer_printf(&line, " %3d%%  ", (int)(share * 100));
    }
    buffer_printf(&line, "%s  %s/s", amount(done).text,
                  amount((uint64_t)((double)done / elapsed)).text);
    if (share > 0) {
        unsigned left = (unsigned)MIN(elapsed / share - elapsed + 0.5, 1e6);
        buffer_printf(&line, "  %u:%02u left", left / 60, left % 60);
    }
    span shown = clip_to_width(buffer_span(&line), width_of(STDERR_FILENO) - 1);
    fprintf(stderr, "\r%.*s\033[K", (int)shown.size, shown.data);
    bar.visible = true;
    buffer_free(&line);
}

void progress_update(uint64_t done, uint64_t total) {
    double now = seconds_now();
    pthread_mutex_lock(&error_lock);
    if (bar.label && now >= bar.next_drawing) {
        draw_bar(done, total, now - bar.started);
        bar.next_drawing = now + 0.1;
    }
    pthread_mutex_unlock(&error_lock);
}

void progress_end(void) {
    pthread_mutex_lock(&error_lock);
    erase_bar();
    bar.label = NULL;
    pthread_mutex_unlock(&error_lock);
}

static bool report_progress(void *context, uint64_t done, uint64_t total) {
    (void)context;
    progress_update(done, total);
    return !caught_signal;
}

upw_progress progress_callback(void) {
    return (upw_progress){.report = report_progress};
}

static void remember_signal(int number) {
    caught_signal = number;
}

static bool signal_was_caught(void *context) {
    (void)context;
    return caught_signal;
}

void catch_interrupts(void) {
    upw_set_interrupt(&(upw_interrupt){signal_was_caught});
    struct sigaction action = {.sa_handler = remember_signal,
                               .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

upw_status check_interrupt(upw_error *err) {
    return caught_signal ? FAIL(err, UPW_CANCELLED, "interrupted") : UPW_OK;
}

int interrupting_signal(void) {
    return caught_signal;
}
