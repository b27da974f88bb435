/* JavaScript values for JSON columns. */
#ifndef UPWELL_NODE_JSON_TEXT_H
#define UPWELL_NODE_JSON_TEXT_H

#include "addon.h"

bool holds_json(const upw_field *field);
/* Appends the value's JSON text, as JSON.stringify would write it. A bigint is a number too. */
upw_status append_json(job *j, upw_builder *builder, const upw_field *field, wire value);

#endif
