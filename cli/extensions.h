/* The extension types that the command reads and prints in their own way. */
#ifndef UPW_CLI_EXTENSIONS_H
#define UPW_CLI_EXTENSIONS_H

#include "support.h"

static inline bool has_extension(const upw_field *field, const char *name) {
    const char *extension = upw_field_extension(field);
    return extension && strcmp(extension, name) == 0;
}

static inline bool holds_json(const upw_field *field) {
    return has_extension(field, UPW_EXTENSION_JSON) && upw_field_type(field) == UPW_TYPE_STRING;
}

static inline bool holds_uuids(const upw_field *field) {
    return has_extension(field, UPW_EXTENSION_UUID) && upw_field_type(field) == UPW_TYPE_BINARY &&
           upw_field_width(field) == 16;
}

#endif
