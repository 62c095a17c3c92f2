/* What a guest's kernel lets a command have. */
#pragma once

#include "base/macros.h"

/* Of one argument, or of one NAME=VALUE, without its NUL. */
#define EXEC_STRING_MAX (128 * KIB - 1)

/* Of them all, each with its NUL and its pointer. Linux takes 2 MiB, and the rest of that is left
 * for the variables of the template and of the agent. */
#define EXEC_TOTAL_MAX (1920 * KIB)
