/* The other sizes of a template that creates have asked for. Each is a folder under TEMPLATE_SIZES
 * with a root disk and a bake, and its modification time is that of its last use. */
#pragma once

#include <sys/stat.h>

#include "store/template.h"

/* A size's own files have this bit in their mode. A sandbox or a snapshot can keep them long after
 * the size was dropped, under other names or none, and the service then still knows them. */
#define SIZES_MODE_MARK S_ISVTX
#define SIZES_MAX 8
/* A size, or the cache of a Dockerfile's build, is dropped once it has been unused for this long.
 */
#define UNUSED_SECONDS_MAX (INT64_C(7) * 24 * 3600)

/* Makes an open template stand for one of its sizes, and notes the use. It fails with ESTALE if
 * that size has no root disk yet, but changes the template's spec even then. */
int sizes_open(struct template *template, struct size size, struct error *err);

/* Gives SIZES_MODE_MARK to the files of the size that the template stands for. */
int sizes_mark(const struct template *template, struct error *err);

/* Returns about how many bytes a bake of the template in that size would add to the store. That is
 * 0 if there is one already. */
uint64_t sizes_estimate(struct template *template, struct size size);

/* Drops the template's sizes that are unused, and the least recently used beyond SIZES_MAX. Their
 * sandboxes keep running. */
void sizes_prune(int store, const char *name);
