/* Draws the sandboxes as a tree, with each fork under its parent. */
#pragma once

#include "cli/cli.h"

/* Notes a sandbox. `columns` is what follows its id in its row. */
int family_add(const struct dayfly_info *info, const char *columns);

/* Prints the tree. A snapshot, or a parent that was not added, gets a row above its sandboxes. */
void family_print(void);
