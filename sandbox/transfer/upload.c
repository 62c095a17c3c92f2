#include "sandbox/transfer/upload.h"

#include "base/file.h"
#include "base/text.h"

void upload_begin(struct upload *upload, enum bundle_kind kind, const char *name,
                  const char *template_name)
{
    struct bundle *bundle = &upload->bundle;

    bundle->kind = kind;
    text_copy(bundle->name, sizeof bundle->name, name);
    text_copy(bundle->template_name, sizeof bundle->template_name, template_name);
}

int upload_add(struct upload *upload, const char *name, int fd, struct error *err)
{
    struct bundle_file *file = &upload->bundle.files[upload->bundle.count++];

    text_copy(file->name, sizeof file->name, name);
    contents_recall(fd, &file->contents);
    TRY(file_size(fd, &file->size, err));
    return upload->fds.fds[upload->fds.count++] = file_reopen(fd, err);
}

int upload_send(struct upload *upload, struct transfer_client *client, struct error *err)
{
    struct bundle sent;

    text_copy(client->result.name, sizeof client->result.name, upload->bundle.name);
    TRY(transfer_start(client, true, err));

    AUTO_JSON *answer = transfer_ask(client,
                                     json_pack("{ss so sb}", "op", "send", "bundle",
                                               bundle_describe(&upload->bundle), "repair",
                                               !!(client->flags & DAYFLY_TRANSFER_REPAIR)),
                                     &upload->fds, err);
    if (!answer)
        return -1;
    TRY(bundle_read(&sent, json_object_get(answer, "bundle"), err));
    for (size_t i = 0; i < MIN(sent.count, upload->fds.count); i++)
        contents_remember(upload->fds.fds[i], &sent.files[i].contents);
    return 0;
}

void upload_close(struct upload *upload)
{
    fd_list_close(&upload->fds);
}
