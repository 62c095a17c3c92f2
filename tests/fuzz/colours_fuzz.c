/* Fuzzes the filter for a guest's output. The result must hold only printable text and whole colour
 * sequences, fit the stated buffer size, and not depend on how the input is split. */
#include "cli/colours.h"

#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define OUTPUT_MAX (4 * KIB)

void fuzz_start(void)
{
    fuzz_seed_text("\2a\033[1;38;5;8mb\033]0;title\a\302\2332J\303\251\033P$q\033\\\033(0\r\n");
}

static size_t filter(struct input input, size_t piece, char *out)
{
    struct colours colours = {0};
    size_t size = 0;

    while (input.size > 0) {
        struct input next = input_take(&input, piece);
        AUTO_FREE char *room = malloc(next.size + COLOURS_SLACK);
        size_t count = colours_filter(&colours, next.data, next.size, room);

        memcpy(out + size, room, count);
        size += count;
    }
    size += colours_finish(&colours, out + size);
    out[size] = '\0';
    return size;
}

void fuzz_one(struct input input)
{
    static char whole[OUTPUT_MAX + COLOURS_SLACK + 1], cut[sizeof whole];
    size_t piece = input_number(&input, 1) + 1;

    input = input_take(&input, OUTPUT_MAX);

    size_t size = filter(input, OUTPUT_MAX, whole);
    MUST(filter(input, piece, cut) == size && strlen(whole) == size && strcmp(whole, cut) == 0);
    for (char *at = whole; *at; at++) {
        if (*at == '\033')
            MUST(at[1] == '[' && at[2 + strspn(at + 2, "0123456789:;")] == 'm');
        if (strchr("\033\t\r\n\b", *at))
            *at = ' ';
    }
    MUST(text_is_printable(whole, size));
}
