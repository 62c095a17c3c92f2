#include "vmm/claims.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "vmm/paths.h"
#include "vmm/stacks.h"

static struct claim *find(struct claims *claims, const char *name, bool is_socket)
{
    for (struct claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        if (claim->is_socket == is_socket && strcmp(claim->name, name) == 0)
            return claim;
    }
    return NULL;
}

static int open_anew(const char *name, bool is_socket, struct error *err)
{
    return is_socket ? path_listen(name, err) : path_open_tap(name, err);
}

/* Opens the tap or socket unless it is already held. Returns the held descriptor. */
static int hold(struct claims *claims, const char *name, bool is_socket, struct error *err)
{
    const struct claim *held = find(claims, name, is_socket);

    if (held)
        return held->fd;

    AUTO_FREE char *copy = strdup(name);
    if (!copy)
        return error_set(err, ENOMEM, "out of memory");

    int fd = open_anew(name, is_socket, err);
    TRY(fd);
    claims->each[claims->count++] = (struct claim){copy, fd, is_socket};
    copy = NULL;
    return fd;
}

static int lend(struct claims *claims, const char *name, bool is_socket, struct error *err)
{
    if (path_is_descriptor(name))
        return open_anew(name, is_socket, err);

    int fd = hold(claims, name, is_socket, err);
    TRY(fd);
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? error_errno(err, "cannot use %s", name) : fd;
}

int claims_lend_tap(struct claims *claims, const char *name, struct error *err)
{
    return lend(claims, name, false, err);
}

int claims_lend_socket(struct claims *claims, const char *path, struct error *err)
{
    return lend(claims, path, true, err);
}

static unsigned count_users(const struct config *config, const char *name, bool is_socket)
{
    unsigned users = is_socket && config->vsock_path && strcmp(config->vsock_path, name) == 0;

    for (unsigned i = 0; i < config->interface_count && !is_socket; i++)
        users += strcmp(config->interfaces[i].tap, name) == 0;
    return users;
}

/* Releases every claim that `config` does not use, or all of them if it is NULL. */
static void keep_only(struct claims *claims, const struct config *config)
{
    for (size_t i = claims->count; i-- > 0;) {
        struct claim *claim = &claims->each[i];

        if (config && count_users(config, claim->name, claim->is_socket) > 0)
            continue;
        if (claim->is_socket)
            unlink(claim->name);
        close(claim->fd);
        free(claim->name);
        *claim = claims->each[--claims->count];
    }
}

static int try_file(const char *role, const char *path, int flags, struct error *err)
{
    if (!path || path_is_descriptor(path))
        return 0;

    AUTO_CLOSE int fd = path_open(path, flags, err);
    return fd < 0 ? error_wrap(err, "%s%s", role, path) : 0;
}

/* Checks that newly set files can be opened. Comparing pointers is enough: a section that was set
 * again has its own strings, and any other shares those of `before`. */
static int try_new_files(const struct config *before, const struct config *next, struct error *err)
{
    if (next->kernel_path != before->kernel_path) {
        TRY(try_file("kernel ", next->kernel_path, O_RDONLY, err));
        TRY(try_file("initrd ", next->initrd_path, O_RDONLY, err));
    }
    for (const struct drive_config *drive = next->drives; drive < next->drives + next->drive_count;
         drive++) {
        int old = config_find_drive(before, drive->id, err);

        if ((old < 0 || before->drives[old].path != drive->path) &&
            try_file("", drive->path, stacks_image_flags(drive), err) < 0)
            return error_wrap(err, "drive %s", drive->id);
    }
    return 0;
}

static int hold_all(struct claims *claims, const struct config *config, struct error *err)
{
    for (unsigned i = 0; i < config->interface_count; i++) {
        const struct interface_config *interface = &config->interfaces[i];

        for (unsigned j = 0; interface->mac && j < i; j++) {
            if (strcasecmp(config->interfaces[j].mac ?: "", interface->mac) == 0)
                return error_set(err, EINVAL, "another interface has the address %s",
                                 interface->mac);
        }
        if (count_users(config, interface->tap, false) > 1)
            return error_set(err, EBUSY, "another interface has the tap %s", interface->tap);
        if (!path_is_descriptor(interface->tap) && hold(claims, interface->tap, false, err) < 0)
            return error_wrap(err, "interface %s", interface->id);
    }
    if (config->vsock_path && !path_is_descriptor(config->vsock_path) &&
        hold(claims, config->vsock_path, true, err) < 0)
        return error_wrap(err, "vsock");
    return 0;
}

int claims_update(struct claims *claims, const struct config *before, const struct config *next,
                  struct error *err)
{
    bool failed = try_new_files(before, next, err) < 0 || hold_all(claims, next, err) < 0;

    keep_only(claims, failed ? before : next);
    return failed ? -1 : 0;
}

void claims_hand_over(struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        claims->each[i].is_socket = false; /* so that the socket's file is not removed */
    keep_only(claims, NULL);
}

void claims_close(struct claims *claims)
{
    keep_only(claims, NULL);
}
