#include "cli/terminal.h"

#include <signal.h>
#include <stdbool.h>
#include <termios.h>
#include <unistd.h>

static volatile sig_atomic_t is_raw;
static struct termios before;

void terminal_make_raw(void)
{
    if (tcgetattr(STDIN_FILENO, &before) == 0) {
        struct termios raw = before;

        cfmakeraw(&raw);
        is_raw = true;
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
}

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    is_raw = false;
}

struct winsize terminal_size(void)
{
    struct winsize size = {0};

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && ioctl(fd, TIOCGWINSZ, &size) < 0;)
        fd++;
    return size;
}
