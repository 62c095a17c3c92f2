#include "sandbox/transfer/client.h"

#include <errno.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "base/text.h"
#include "store/home.h"
#include "store/nameless.h"

#define IN_TALLY(member) offsetof(struct dayfly_transfer_result, member)

static const struct field tally_fields[] = {
    {"bytes_moved", FIELD_NUMBER, IN_TALLY(bytes_moved), .max = INT64_MAX},
    {"chunks_moved", FIELD_NUMBER, IN_TALLY(chunks_moved), .max = INT64_MAX},
    {"chunks_skipped", FIELD_NUMBER, IN_TALLY(chunks_skipped), .max = INT64_MAX},
    {0},
};

static int credentials_cache = -1;

int transfer_share_credentials(struct error *err)
{
    return credentials_cache = nameless_make_in_memory(err);
}

/* The descriptor that goes with "open", or -1. */
static int companion_of(struct route route)
{
    if (!route.url)
        return route.stream;
    return text_after(route.url, "s3://") ? credentials_cache : -1;
}

/* It finds the credentials in our environment, which no keeper, jail or guest inherits. */
int transfer_start(struct transfer_client *client, struct route route, bool sends,
                   struct error *err)
{
    char path[PATH_MAX];
    int ends[2], companion = companion_of(route);

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the transfer");
    client->socket = ends[0];
    installed_path(INSTALLED_HELPER("transfer"), path);
    client->pid = spawn_start(&(struct spawn){(char *[]){path, NULL}, environ, -1, ends[1]}, err);
    close(ends[1]);
    TRY(client->pid);

    AUTO_JSON *answer = transfer_ask(
        client,
        json_pack("{ss ss* sb sb ss*}", "op", "open", "url", route.url, "sends", sends, "impatient",
                  route.is_impatient, "key", route.key.digits[0] ? route.key.digits : NULL),
        &(struct fd_list){{companion}, companion >= 0}, err);
    return answer ? 0 : -1;
}

json_t *transfer_ask(struct transfer_client *client, json_t *request, const struct fd_list *fds,
                     struct error *err)
{
    if (message_send(client->socket, request, fds, err) < 0) {
        error_record(err, err->code, "cannot hand the files to dayfly-transfer");
        return NULL;
    }
    for (;;) {
        AUTO_JSON *answer = message_receive(client->socket, NEVER, NULL, err);
        const char *line = json_string_value(json_object_get(answer, "progress"));

        if (!answer && err->code == ESRCH)
            error_record(err, EIO, "dayfly-transfer ended before its work was done");
        if (!answer || json_read_known(answer, tally_fields, &client->tally, err) < 0)
            return NULL;
        if (!line)
            return json_incref(answer);
        progress_say(&client->progress, "%s", line);
    }
}

void transfer_close(struct transfer_client *client)
{
    fd_close(&client->socket);
    if (client->pid > 0)
        spawn_reap(client->pid);
    client->pid = 0;
}
