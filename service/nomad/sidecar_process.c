#include "service/nomad/sidecar_process.h"

#include <inttypes.h>

#include "base/message.h"
#include "base/spawn.h"
#include "base/text.h"
#include "service/nomad/nomad.h"
#include "store/home.h"

#define VARIABLES_MAX 256

/* The sidecar gets only the NOMAD_ environment variables, so it never sees the store's
 * credentials. */
static int start(struct child *child, struct error *err)
{
    char *variables[VARIABLES_MAX + 1] = {0}, path[PATH_MAX], port[24];
    size_t count = 0;

    if (child->calls < 0)
        TRY(child->calls = socket_pair(SOCK_SEQPACKET, &child->other_end, err));
    for (char **variable = environ; *variable && count < VARIABLES_MAX; variable++) {
        if (text_after(*variable, "NOMAD_"))
            variables[count++] = *variable;
    }
    installed_path(INSTALLED_HELPER("sidecar"), path);
    text_format(port, sizeof port, "%" PRIu64, cluster.peer_port);

    char *arguments[] = {path, (char *)cluster.nomad_url, port,
                         cluster.allows_open_nomad ? "open" : "private", NULL};
    pid_t pid =
        spawn_start(&(struct spawn){arguments, variables, STDERR_FILENO, child->other_end}, err);
    child->pid = MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

struct child sidecar = {
    .name = "sidecar", .start = start, .calls = -1, .is_for_nodes = true, .other_end = -1};

int sidecar_ask(struct link *link, json_t *request, uint64_t timeout_ms, struct error *err)
{
    AUTO_JSON *owned = request;
    AUTO_CLOSE int theirs = -1;

    link_close(link);
    TRY(link->fd = socket_pair(SOCK_STREAM, &theirs, err));
    link_set_timeout(link, timeout_ms);
    return message_send(sidecar.calls, json_incref(owned), &(struct fd_list){{theirs}, 1}, err);
}
