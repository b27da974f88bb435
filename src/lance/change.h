/* Turning a change into the next manifest and the transaction that describes it. */
#ifndef UPW_LANCE_CHANGE_H
#define UPW_LANCE_CHANGE_H

#include "lance/commit.h"

/* Gives the bytes of the manifest file. Nothing is read from or written to a store. */
STATUS change_apply(const manifest *base, const change *c, env *e, bool synced, buffer **out,
                    upw_error *err);

#endif
