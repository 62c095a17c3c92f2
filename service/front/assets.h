/* These files are built into the front, because its root directory is empty. Each ends in a NUL. */
#pragma once

extern const char asset_openapi[];

struct asset {
    const char *name, *type, *text;
};

/* The files of the view page. Their names start with a slash, and the last has no name. */
extern const struct asset view_assets[];
