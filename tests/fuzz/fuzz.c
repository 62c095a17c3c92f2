#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"

#define ARGUMENTS_MAX 64

static char corpus[PATH_MAX];

void fuzz_seed(const void *data, size_t size)
{
    static unsigned count;
    char path[PATH_MAX];
    struct error err;

    text_format(path, sizeof path, "%s/seed-%u", corpus, count++);
    MUST(file_replace(AT_FDCWD, path, data, size, &err) == 0);
}

void fuzz_seed_text(const char *text)
{
    AUTO_FREE char *copy = strdup(text);

    MUST(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    fuzz_seed(copy, strlen(copy));
}

struct input input_take(struct input *input, size_t size)
{
    struct input taken = {input->data, MIN(size, input->size)};

    input->data += taken.size;
    input->size -= taken.size;
    return taken;
}

struct input input_string(struct input *input)
{
    return input_take(input, input_number(input, 1));
}

uint64_t input_number(struct input *input, size_t size)
{
    struct input bytes = input_take(input, size);
    uint64_t number = 0;

    memcpy(&number, bytes.data, bytes.size);
    return number;
}

/* Adds the seeds' folder to the arguments, unless those name single inputs to replay. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static char *arguments[ARGUMENTS_MAX + 2];
    struct stat last;

    log_init("fuzz", LOG_OFF);
    text_format(corpus, sizeof corpus, "%s/corpus", scratch_folder());
    MUST(*argc <= ARGUMENTS_MAX && mkdir(corpus, 0700) == 0);
    fuzz_start();

    if (*argc > 1 && stat((*argv)[*argc - 1], &last) == 0 && S_ISREG(last.st_mode))
        return 0;
    *argv = memcpy(arguments, *argv, (size_t)*argc * sizeof *arguments);
    arguments[(*argc)++] = corpus;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct input){data, size});
    return 0;
}
