/* Standard output, messages and progress on standard error, and Ctrl-C. */
#ifndef UPW_CLI_TERMINAL_H
#define UPW_CLI_TERMINAL_H

#include "support.h"

/* UPW_CANCELLED means that the reader has gone, which ends the command quietly. */
STATUS write_output(span text, upw_error *err);
/* The same, and frees the buffer. */
STATUS print_buffer(buffer *text, upw_error *err);
/* Some file systems report a failed write only now. */
STATUS close_output(upw_error *err);
bool output_is_terminal(void);
/* The columns that output should fit: SIZE_MAX unless it is a terminal or COLUMNS is set. */
size_t output_width(void);

/* Appends text with control characters, direction overrides and invalid bytes escaped. */
void put_printable(buffer *to, span text);
size_t display_width(span text);
/* The longest start of the text that takes no more than `width` columns. */
span clip_to_width(span text, size_t width);

/* Each writes a line to standard error, from any thread. */
PRINTF(1, 2) void complain(const char *format, ...);
PRINTF(1, 2) void warn(const char *format, ...);
/* Tells of a guess, unless the command is quiet. */
PRINTF(1, 2) void note(const char *format, ...);
/* Tells what was done, on a terminal only. */
PRINTF(1, 2) void summarize(const char *format, ...);
bool shows_summaries(void);
void be_quiet(void);

double seconds_now(void);

/* One bar at a time, drawn on a terminal once the work has taken a noticeable time. */
typedef enum { PROGRESS_BYTES, PROGRESS_ROWS } progress_unit;
void progress_start(const char *label, progress_unit unit);
/* A `total` of 0 is unknown. */
void progress_update(uint64_t done, uint64_t total);
void progress_end(void);
/* Feeds the bar from a library call, and stops the call on Ctrl-C. */
upw_progress progress_callback(void);

/* From here on the first SIGINT or SIGTERM only asks the work to stop. */
void catch_interrupts(void);
/* UPW_CANCELLED once one has come. */
STATUS check_interrupt(upw_error *err);
/* The signal that came, or 0. */
int interrupting_signal(void);

#endif
