/* The VMM reaches every file, socket and device through vmm/paths.h. The linker sends those calls
 * here, so no input can make a target open or create anything, or boot a machine. */
#include <errno.h>

#include "base/file.h"

int refuse_open(const char *path, int flags, struct error *err) __asm__("__wrap_path_open");
int refuse_listen(const char *path, struct error *err) __asm__("__wrap_path_listen");
int refuse_create(const char *path, struct draft *draft,
                  struct error *err) __asm__("__wrap_path_create");
int refuse_output(const char *path, struct error *err) __asm__("__wrap_path_open_output");
int refuse_tap(const char *name, struct error *err) __asm__("__wrap_path_open_tap");
int refuse_connect(const char *path, struct error *err) __asm__("__wrap_path_connect");

static int refuse(const char *path, struct error *err)
{
    return error_set(err, ENOSYS, "a fuzz target may not use %s", path);
}

int refuse_open(const char *path, int flags, struct error *err)
{
    (void)flags;
    return refuse(path, err);
}

int refuse_listen(const char *path, struct error *err)
{
    return refuse(path, err);
}

int refuse_create(const char *path, struct draft *draft, struct error *err)
{
    (void)draft;
    return refuse(path, err);
}

int refuse_output(const char *path, struct error *err)
{
    return refuse(path, err);
}

int refuse_tap(const char *name, struct error *err)
{
    return refuse(name, err);
}

int refuse_connect(const char *path, struct error *err)
{
    return refuse(path, err);
}
