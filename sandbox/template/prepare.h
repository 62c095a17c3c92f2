#pragma once

#include "base/socket.h"
#include "sandbox/api.h"
#include "store/template.h"

/* Opens a template and the files of its bake. It first builds the template if Dayfly ships it and
 * it is missing, and bakes it if it has no usable bake of that size. Concurrent callers do that
 * work only once. `refused` is empty, or holds a bake that the VMM has refused. */
int template_prepare(struct template *template, const char *name, struct size size,
                     struct fd_list *bake, const struct fd_list *refused,
                     const struct progress *progress, struct error *err);
