#pragma once

#include "store/template.h"

/* Returns a file in memory: the template's kernel modules, and this build's agent as /init. */
int initrd_make(const struct template *template, struct error *err);

/* Appends the template's kernel and then its initrd to `files`. */
int boot_files_open(struct fd_list *files, const struct template *template, struct error *err);
