/* virtio-vsock from both sides. All of its sockets are in the scratch folder. */
#include <fcntl.h>

#include "base/socket.h"
#include "base/text.h"
#include "tests/fuzz/script.h"
#include "tests/unit/fakes/vsock_guest.h"

#define HOSTS 4
#define FIRST_HOST_PORT (1U << 30)

/* An own step is one of these bytes, then a host program's number, then its operands. */
enum action {
    GUEST_SENDS,
    GUEST_MAKES_ROOM,
    HOST_DIALS,
    HOST_ACCEPTS,
    HOST_WRITES,
    HOST_READS,
    HOST_SHUTS_DOWN,
    HOST_CLOSES,
    ACTION_COUNT,
};

static char path[PATH_MAX];
static int listener; /* at the host's port 0 */
static int hosts[HOSTS] = {-1, -1, -1, -1};
static char bulk[64 * KIB];

static void plug(struct driver *guest)
{
    guest_plug(guest, path);
}

/* Even ports lead to the listener, and odd ones to the programs that dialled. */
static void guest_sends(struct driver *guest, uint32_t port, struct input *input)
{
    struct virtio_vsock_hdr header = guest_header(port, port % 2 ? FIRST_HOST_PORT + port / 2 : 0);

    header.op = input_number(input, 1);
    header.flags = input_number(input, 1);
    header.fwd_cnt = input_number(input, 1);
    header.buf_alloc = input_number(input, 2);
    header.len = input_number(input, 2);

    struct vring_desc parts[] = {
        READABLE(script_place(guest, &header, sizeof header), sizeof header),
        READABLE(0, header.len),
    };
    driver_add(guest, TRANSMIT_QUEUE, parts, ARRAY_LEN(parts));
}

static void guest_makes_room(struct driver *guest)
{
    for (int i = 0; i < 8; i++)
        driver_add(guest, RECEIVE_QUEUE, &WRITABLE(script_place(guest, NULL, KIB), KIB), 1);
    driver_add(guest, EVENT_QUEUE, &WRITABLE(script_place(guest, NULL, 4), 4), 1);
}

static void host_dials(int *host, uint32_t port)
{
    char greeting[32];
    struct error err;

    fd_close(host);
    *host = socket_connect(AT_FDCWD, path, SOCK_STREAM | SOCK_NONBLOCK, &err);
    text_format(greeting, sizeof greeting, "CONNECT %u\n", port);
    socket_send(*host, greeting, strlen(greeting), NULL);
}

static void act(struct driver *guest, struct input *input)
{
    enum action action = input_number(input, 1) % ACTION_COUNT;
    uint32_t number = input_number(input, 1) % HOSTS;
    int *host = &hosts[number];

    switch (action) {
    case GUEST_SENDS:
        guest_sends(guest, number, input);
        break;
    case GUEST_MAKES_ROOM:
        guest_makes_room(guest);
        break;
    case HOST_DIALS:
        host_dials(host, number);
        break;
    case HOST_ACCEPTS:
        fd_close(host);
        *host = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        break;
    case HOST_WRITES:
        socket_send(*host, bulk, input_number(input, 2), NULL);
        break;
    case HOST_READS:
        socket_receive(*host, bulk, sizeof bulk, NULL);
        break;
    case HOST_SHUTS_DOWN:
        shutdown(*host, input_number(input, 1) % 2 ? SHUT_WR : SHUT_RD);
        break;
    default:
        fd_close(host);
    }
}

#define DO(action, number) STEP_OWN, action, number
#define WRITE(number, kib) DO(HOST_WRITES, number), 0, 4 * (kib)
#define SEND(port, operation, flags, kib) \
    DO(GUEST_SENDS, port), VIRTIO_VSOCK_OP_##operation, flags, 0, 0, 16, 0, 4 * (kib), STEP_NOTIFY

void fuzz_start(void)
{
    static const uint8_t inward[] = {
        DO(GUEST_MAKES_ROOM, 0), DO(HOST_DIALS, 1), STEP_NOTIFY,
        SEND(1, RESPONSE, 0, 0), WRITE(1, 2),       SEND(1, RW, 0, 1),
        DO(HOST_CLOSES, 1),      STEP_NOTIFY,       STEP_SAVE_AND_RESTORE,
        DO(GUEST_MAKES_ROOM, 0)};
    static const uint8_t outward[] = {
        DO(GUEST_MAKES_ROOM, 0), SEND(0, REQUEST, 0, 0), DO(HOST_ACCEPTS, 0),    SEND(0, RW, 0, 63),
        SEND(0, RW, 0, 63),      SEND(0, RW, 0, 63),     SEND(0, RW, 0, 63),     SEND(0, RW, 0, 63),
        SEND(0, RW, 0, 63),      DO(HOST_READS, 0),      SEND(0, SHUTDOWN, 3, 0)};
    char port_0[PATH_MAX];
    struct error err;

    text_format(path, sizeof path, "%s/vsock", scratch_folder());
    text_format(port_0, sizeof port_0, "%s_0", path);
    listener = socket_listen(AT_FDCWD, port_0, SOCK_STREAM | SOCK_NONBLOCK, &err);
    MUST(listener >= 0);
    fuzz_seed(inward, sizeof inward);
    fuzz_seed(outward, sizeof outward);
}

void fuzz_one(struct input input)
{
    script_run(&(struct script_device){plug, act}, input);
    for (int i = 0; i < HOSTS; i++)
        fd_close(&hosts[i]);
    for (int waiting; (waiting = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(waiting);
}
