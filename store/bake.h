/* A template's bake on disk: the snapshot that each of its sandboxes is restored from.
 *
 * A bake is valid only for the builds of the programs that made it. It is also tied to the CPU,
 * microcode and host kernel, unless the template has a CPU baseline, in which case it is tied to
 * that. The bake's stamp records all of these. */
#pragma once

#include "store/template.h"

#define BAKE_STAMP "stamp"

enum bake_file {
    BAKE_STATE,
    BAKE_MEMORY,
    BAKE_DISK,
    BAKE_FILE_COUNT
};

extern const char *const bake_file_names[BAKE_FILE_COUNT];

struct stamp {
    char text[512];
};

/* Makes the stamp that a bake of the template would get now. */
int stamp_make(struct stamp *stamp, const struct template *template, struct error *err);

/* Opens the bake's files. Fails with ESTALE if there is no bake for this CPU and this build. */
int bake_open(const struct template *template, struct fd_list *files, struct error *err);

/* Returns the disk space that the bake in a template's folder takes, or 0 if there is none. */
uint64_t bake_bytes(int folder);
