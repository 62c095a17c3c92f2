#include "sandbox/guest_defaults.h"

#include <errno.h>
#include <stdio.h>

#include "sandbox/agent.h"
#include "sandbox/old_agent.h"

int guest_defaults_compose(struct blob *request, const char *user, const char *cwd,
                           const char *const *env, struct error *err)
{
    if (!user && !cwd && !(env && env[0]))
        return 0;
    TRY(api_check_variables(env, "variable", err));

    FILE *stream = open_memstream((char **)&request->data, &request->size);
    if (!stream)
        return error_errno(err, "cannot compose the request");
    fprintf(stream, "%s%c%s%c", user ?: "", '\0', cwd ?: "", '\0');
    for (; env && *env; env++)
        fprintf(stream, "%s%c", *env, '\0');
    if (fclose(stream) != 0)
        return error_errno(err, "cannot compose the request");
    if (request->size > FRAME_MAX)
        return error_set(err, E2BIG, "a sandbox's variables may take at most %d KiB",
                         (int)(FRAME_MAX / KIB));
    return 0;
}

int guest_defaults_send(dayfly_sandbox *sandbox, const struct blob *request, struct error *err)
{
    if (request->size == 0 || agent_request(sandbox, FRAME_DEFAULTS, request->data, request->size,
                                            AGENT_TIMEOUT_MS, err) == 0)
        return 0;
    if (err->code == ENOTSUP)
        return old_agent_refuse("a default user, directory or variable");

    /* Whatever the guest's cause, it is these values that cannot be used. */
    if (err->code == ENOENT || err->code == ENOTDIR || err->code == EEXIST || err->code == EROFS)
        err->code = EINVAL;
    return -1;
}
