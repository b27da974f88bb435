/* What a protobuf field that we do not know means.
 *
 * Lance adds fields without a feature flag. One such field held a position in the manifest file,
 * which a writer that copies it makes wrong; another moved the MemWAL to a new directory. Nothing
 * tells those from harmless ones, so each message has a rule:
 *
 *   The manifest, with its schema,    Reads go on, with a warning. Writes and clean-up are refused.
 *   fragments, index entries and
 *   MemWAL details; shard manifests
 *
 *   A version's timestamp and writer  Dropped, since each commit writes them afresh.
 *
 *   The details of other indexes      Copied as bytes. They describe files that we never change.
 *
 *   A transaction                     Ignored, and never copied. An operation that we do not know
 *                                     is judged by the rows that it changed.
 *
 *   The messages in data files        Ignored, and never copied. A file's version fixes how it is
 *                                     decoded, and an unknown version or encoding is refused.
 *
 * So the .proto files declare every field that is safe, whether or not we use it. Those that hold
 * for one version only are cleared by start_version in change.c. */
#ifndef UPW_LANCE_UNKNOWN_FIELDS_H
#define UPW_LANCE_UNKNOWN_FIELDS_H

#include "lance/protobuf.h"

typedef struct unknown_field {
    const char *message; /* The name of the message's type; NULL if every field is known. */
    uint32_t number;
} unknown_field;

/* Records the first one in the message or beneath it, unless `found` has one already. */
void unknown_field_find(const ProtobufCMessage *message, unknown_field *found);
/* UPW_UNSUPPORTED, naming the field, if there is one. `writer` is the release that wrote it, or
 * NULL: a shard manifest does not say. */
STATUS unknown_field_check(unknown_field found, const char *writer, upw_error *err);

#endif
