#include "tests/unit/fakes/frames.h"

#include <string.h>
#include <sys/socket.h>

#include "tests/unit/fakes/files.h"

static void append(struct frames *frames, const void *data, size_t size)
{
    MUST(size <= sizeof frames->data - frames->size);
    if (size > 0)
        memcpy(frames->data + frames->size, data, size);
    frames->size += size;
}

void frames_add(struct frames *frames, enum frame_type type, const void *head, size_t head_size,
                const void *tail, size_t tail_size)
{
    struct frame_header header = {(uint32_t)(head_size + tail_size), type, PROTOCOL_VERSION};

    append(frames, &header, sizeof header);
    append(frames, head, head_size);
    append(frames, tail, tail_size);
}

void frames_add_text(struct frames *frames, enum frame_type type, const char *text)
{
    frames_add(frames, type, text, strlen(text), NULL, 0);
}

void frames_add_entry(struct frames *frames, uint32_t mode, const char *name)
{
    struct entry entry = {.mode = mode};

    frames_add(frames, FRAME_ENTRY, &entry, sizeof entry, name, strlen(name));
}

void frames_add_leaf(struct frames *frames, uint32_t mode, const char *name, const char *contents)
{
    frames_add_entry(frames, mode, name);
    frames_add_text(frames, FRAME_DATA, contents);
    frames_add_text(frames, FRAME_END, "");
}

int socket_holding(int type, const void *data, size_t size)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) == 0);
    MUST(send(ends[1], data, size, MSG_DONTWAIT) == (ssize_t)size);
    close(ends[1]);
    return ends[0];
}
