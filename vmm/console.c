#include "vmm/console.h"

#include <asm/termbits.h>
#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

/* This file uses the kernel's own termios struct and ioctls. The seccomp filter has to list the
 * ioctls, and those that tcsetattr makes vary with the C library. */
static struct termios terminal_before;
static bool terminal_taken;

void console_restore_terminal(void)
{
    if (terminal_taken)
        ioctl(STDIN_FILENO, TCSETS, &terminal_before);
}

static void on_fatal_signal(int number)
{
    console_restore_terminal();
    raise(number);
}

static void take_terminal(void)
{
    static const int fatal[] = {SIGINT, SIGQUIT, SIGTERM};
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = (int)SA_RESETHAND};
    struct termios raw = terminal_before;

    for (size_t i = 0; i < ARRAY_LEN(fatal); i++) {
        struct sigaction before;

        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    }
    terminal_taken = true;
    atexit(console_restore_terminal);
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_iflag &= ~(tcflag_t)ICRNL;
    ioctl(STDIN_FILENO, TCSETS, &raw);
}

static void on_input(struct watch *watch, uint32_t events)
{
    struct console *console = CONTAINER_OF(watch, struct console, input);
    size_t room = serial_input_room(console->serial);
    uint8_t data[SERIAL_INPUT_MAX];

    (void)events;
    if (room == 0) {
        loop_watch(console->loop, watch, 0);
        return;
    }

    ssize_t count = read(watch->fd, data, room);
    if (count > 0) {
        serial_input(console->serial, data, (size_t)count);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        loop_watch(console->loop, watch, 0);
        loop_watch(console->loop, &console->room, 0);
    }
}

static void on_room(struct watch *watch, uint32_t events)
{
    struct console *console = CONTAINER_OF(watch, struct console, room);

    (void)events;
    loop_watch(console->loop, &console->input, EPOLLIN);
}

void console_attach(struct console *console, struct serial *serial, struct loop *loop)
{
    bool terminal = ioctl(STDIN_FILENO, TCGETS, &terminal_before) == 0;

    *console = (struct console){serial, loop, {STDIN_FILENO, on_input}, {-1, on_room}};
    if ((terminal && tcgetpgrp(STDIN_FILENO) != getpgrp()) ||
        loop_watch(loop, &console->input, EPOLLIN) < 0)
        return;
    if (terminal)
        take_terminal();
    serial->room_fd = console->room.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    loop_watch(loop, &console->room, EPOLLIN | EPOLLET);
}
