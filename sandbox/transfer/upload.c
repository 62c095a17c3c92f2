#include "sandbox/transfer/upload.h"

#include "base/file.h"
#include "base/text.h"

void departure_begin(struct departure *departure, enum parcel_kind kind, const char *name,
                     const char *template_name)
{
    struct parcel *parcel = &departure->parcel;

    parcel->kind = kind;
    text_copy(parcel->name, sizeof parcel->name, name);
    text_copy(parcel->template_name, sizeof parcel->template_name, template_name);
}

int departure_add(struct departure *departure, const char *name, int fd, struct error *err)
{
    struct parcel_file *file = &departure->parcel.files[departure->parcel.count++];

    text_copy(file->name, sizeof file->name, name);
    contents_recall(fd, &file->contents);
    TRY(file_size(fd, &file->size, err));
    return departure->fds.fds[departure->fds.count++] = file_reopen(fd, err);
}

int departure_send(struct departure *departure, struct courier *courier, struct route route,
                   bool repair, struct error *err)
{
    struct parcel sent;

    text_copy(courier->tally.name, sizeof courier->tally.name, departure->parcel.name);
    TRY(courier_start(courier, route, true, err));

    AUTO_JSON *answer =
        courier_ask(courier,
                    json_pack("{ss so sb}", "op", "send", "parcel",
                              parcel_describe(&departure->parcel), "repair", repair),
                    &departure->fds, err);
    if (!answer)
        return -1;
    TRY(parcel_read(&sent, json_object_get(answer, "parcel"), err));
    for (size_t i = 0; i < MIN(sent.count, departure->fds.count); i++)
        contents_remember(departure->fds.fds[i], &sent.files[i].contents);
    return 0;
}

void departure_close(struct departure *departure)
{
    fd_list_close(&departure->fds);
}
