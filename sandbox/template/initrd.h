#pragma once

#include "store/template.h"

/* Returns a file in memory: the template's kernel modules, and this build's agent as /init. */
int initrd_make(const struct template *template, struct error *err);
