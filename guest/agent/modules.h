/* Loads the kernel's modules. The agent does so itself, because an image may have no modprobe. */
#pragma once

#include "base/error.h"

/* Loads the modules that the initrd holds, and then removes their files. */
int modules_load_early(struct error *err);

/* Has the kernel run this program whenever it needs a module, and creates the device nodes whose
 * first use loads one. */
int modules_enable_loading(struct error *err);

/* Loads the module that has this name, or else those that have this alias, from /lib/modules. */
int modules_probe(const char *wanted, struct error *err);
