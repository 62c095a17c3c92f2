#include "sandbox/transfer/client.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "base/text.h"

#define IN_RESULT(member) offsetof(struct dayfly_transfer_result, member)

static const struct field result_fields[] = {
    {"bytes_moved", FIELD_NUMBER, IN_RESULT(bytes_moved), .max = INT64_MAX},
    {"chunks_moved", FIELD_NUMBER, IN_RESULT(chunks_moved), .max = INT64_MAX},
    {"chunks_skipped", FIELD_NUMBER, IN_RESULT(chunks_skipped), .max = INT64_MAX},
    {0},
};

int transfer_configure(struct transfer_client *client, const struct dayfly_transfer_options *given,
                       struct error *err)
{
    struct dayfly_transfer_options options;

    TRY(api_read_options(&options, sizeof options, given, err));
    TRY(api_check_flags(options.flags, DAYFLY_TRANSFER_REPAIR | DAYFLY_TRANSFER_TRUST, err));
    client->flags = options.flags;
    client->progress = (struct progress){options.progress, options.context};
    client->credentials_cache = options.credentials_cache;
    return key_file_read(&client->key, options.key_file, err);
}

/* dayfly-transfer inherits our environment, where it finds the credentials. No keeper, jail or
 * guest inherits it. */
int transfer_start(struct transfer_client *client, bool sends, struct error *err)
{
    AUTO_CLOSE int theirs = -1, cache = -1;
    const char *url = client->location.url[0] ? client->location.url : NULL;
    char path[PATH_MAX];

    if (client->credentials_cache && url && text_after(url, "s3://") &&
        (cache = open(client->credentials_cache, O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", client->credentials_cache);
    TRY(client->socket = socket_pair(SOCK_SEQPACKET, &theirs, err));
    installed_path(INSTALLED_HELPER("transfer"), path);
    TRY(client->pid =
            spawn_start(&(struct spawn){(char *[]){path, NULL}, environ, -1, theirs}, err));
    fd_close(&theirs);

    int fd = url ? cache : client->stream;
    json_t *request =
        json_pack("{ss ss* sb sb ss*}", "op", "open", "url", url, "sends", sends, "impatient",
                  client->fails_fast, "key", client->key.digits[0] ? client->key.digits : NULL);
    AUTO_JSON *answer = transfer_ask(client, request, &(struct fd_list){{fd}, fd >= 0}, err);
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
        const char *line = json_get_string(answer, "progress");

        if (!answer && err->code == ENOTCONN)
            error_record(err, EIO, "dayfly-transfer ended before its work was done");
        if (!answer || json_read_known(answer, result_fields, &client->result, err) < 0)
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
