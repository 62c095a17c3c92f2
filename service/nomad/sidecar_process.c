#include "service/nomad/sidecar_process.h"

#include <inttypes.h>

#include "base/message.h"
#include "base/spawn.h"
#include "base/text.h"
#include "service/broker/settings.h"
#include "store/home.h"

#define VARIABLES_MAX 256

struct sidecar sidecar = {0, -1, -1};

/* It gets Nomad's variables, and not the store's. */
int sidecar_start(struct error *err)
{
    char *variables[VARIABLES_MAX + 1] = {0}, path[PATH_MAX], port[24];
    size_t count = 0;
    int ends[2];

    if (sidecar.ours < 0) {
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            return error_errno(err, "cannot start the sidecar");
        sidecar = (struct sidecar){0, ends[0], ends[1]};
    }
    for (char **variable = environ; *variable && count < VARIABLES_MAX; variable++) {
        if (text_after(*variable, "NOMAD_"))
            variables[count++] = *variable;
    }
    installed_path(INSTALLED_HELPER("sidecar"), path);
    text_format(port, sizeof port, "%" PRIu64, settings.peer_port);

    char *arguments[] = {path, (char *)settings.nomad_url, port,
                         settings.allows_open_nomad ? "open" : "private", NULL};
    pid_t pid =
        spawn_start(&(struct spawn){arguments, variables, STDERR_FILENO, sidecar.theirs}, err);
    sidecar.pid = MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

void sidecar_set_patience(const struct link *link, uint64_t patience_ms)
{
    struct timeval patience = {(time_t)(patience_ms / 1000), (long)(patience_ms % 1000) * 1000};

    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

int sidecar_ask(struct link *link, json_t *request, uint64_t patience_ms, struct error *err)
{
    AUTO_JSON *owned = request;
    int ends[2];

    link_close(link);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot reach the sidecar");
    link->fd = ends[0];
    sidecar_set_patience(link, patience_ms);

    AUTO_CLOSE int theirs = ends[1];
    return message_send(sidecar.ours, json_incref(owned), &(struct fd_list){{theirs}, 1}, err);
}
