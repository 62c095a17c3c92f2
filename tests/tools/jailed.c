/* Stands in for a VMM under dayfly-jailer. After the jailer's own arguments it takes
 * "exit STATUS" or "print FILE". Given neither, it makes /run/ready and waits to be examined. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_FORWARDED 9

int main(int argc, char **argv)
{
    const char *verb = argc == FIRST_FORWARDED + 2 ? argv[FIRST_FORWARDED] : "";
    char text[64];

    if (strcmp(verb, "exit") == 0)
        return (int)strtol(argv[argc - 1], NULL, 10);
    if (strcmp(verb, "print") == 0) {
        ssize_t size = read(open(argv[argc - 1], O_RDONLY), text, sizeof text);

        return size < 0 || write(STDOUT_FILENO, text, (size_t)size) != size;
    }
    if (symlink("yes", "/run/ready") < 0)
        return EXIT_FAILURE;
    return pause();
}
