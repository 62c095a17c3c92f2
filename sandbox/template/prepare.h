#pragma once

#include "base/socket.h"
#include "sandbox/api.h"
#include "store/template.h"

/* Opens a template and the files of its bake. What is missing is made first, once, however many
 * ask at the same time: a template that Dayfly ships, and a bake that fits. `refused` is empty, or
 * a bake that turned out to be of no use. */
int template_prepare(struct template *template, const char *name, struct fd_list *bake,
                     const struct fd_list *refused, const struct progress *progress,
                     struct error *err);
