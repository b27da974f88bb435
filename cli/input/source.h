/* The bytes of a file or of standard input: decompressed and, if they are text, in UTF-8. */
#ifndef UPW_CLI_SOURCE_H
#define UPW_CLI_SOURCE_H

#include "support.h"

typedef struct source source;

/* "-" is standard input. Unless it is `streamed`, a pipe is first copied to a temporary file so
 * that it can be read again. A NULL `encoding` is detected. Formats that the command does not read
 * are refused here. */
STATUS source_open(const char *path, const char *encoding, bool streamed, source **out,
                   upw_error *err);
void source_close(source *s);
STATUS source_rewind(source *s, upw_error *err);

bool source_is_arrow(const source *s);
/* Waits for at least one byte; `*got` is 0 at the end. Text needs `room` for a character. */
STATUS source_read(source *s, char *into, size_t room, size_t *got, upw_error *err);
/* Whether no input has come for a moment. */
bool source_pauses(source *s);
/* Makes a waiting read give up. It may be called from any thread. */
void source_abandon(source *s);

/* In bytes of the file as it is stored. The size of a pipe is 0. */
uint64_t source_position(const source *s);
uint64_t source_size(const source *s);

#endif
