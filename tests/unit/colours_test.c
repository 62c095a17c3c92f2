#include "cli/colours.h"

#include "base/text.h"
#include "tests/unit/test.h"

#define CSI "\033["
#define RESET CSI "0m"

static const char *filter(const char *text, size_t piece)
{
    static char out[KIB];
    struct colours colours = {0};
    char *end = out;

    for (size_t at = 0, size = strlen(text); at < size; at += piece)
        end += colours_filter(&colours, (const uint8_t *)text + at, MIN(piece, size - at), end);
    end[colours_finish(&colours, end)] = '\0';
    return out;
}

static const char *const harmless[] = {
    "plain\ttext\r\n_\bx",
    "é € 😀 \302\240 ś ǐ",
    CSI "1;31mred" RESET,
    CSI "38;5;8;48;2;8;11;12mx" CSI "m",
    CSI "38:2::8:11:12;4:3mx" CSI "00m",
};

TEST_EACH(text_and_colours_pass_however_they_are_cut, harmless)
{
    for (size_t piece = 1; piece <= strlen(harmless[row]); piece++)
        ck_assert_str_eq(filter(harmless[row], piece), harmless[row]);
}

static const char *const changes[][2] = {
    {"a" CSI "2J" CSI "1;1H" CSI "6n" CSI "?1049hb", "ab"},
    {"a\033]52;c;c2VjcmV0\ab\033]0;título\033\\c", "abc"},
    {"a\033P$qm\033\\b\033_x\033\\c\033^x\033\\d\033Xx\033\\e", "abcde"},
    {"a\033cb\033(0c\0337d\033#8e", "abcde"},
    {"a\302\2332Jb\302\2350;title\302\234c\302\205d", "abcd"},
    {"a\2332Jb\235c", "a?2Jb?c"},
    {"a\300\233b\340\200\233c\355\240\200d\377", "a??b???c???d?"},
    {"a\a\005\016\013\014\177b", "ab"},
    {CSI ">4;2m" CSI "?4m" CSI "1 m" CSI "8m" CSI "1;11m" CSI "38;7;1m" CSI "38;5;1;8mx", "x"},
    {"a\033\033[2Jb" CSI "3\030c" CSI "3\033]0;x\ad", "abcd"},
    {"a\033]0;never ended\nb", "a\nb"},
    {"a" CSI "31", "a"},
    {"a\342\202", "a??"},
    {"\302\23331mred", CSI "31mred" RESET},
    {CSI "30;40mdark", CSI "30;40mdark" RESET},
};

TEST_EACH(nothing_else_passes_however_it_is_cut, changes)
{
    for (size_t piece = 1; piece <= strlen(changes[row][0]); piece++)
        ck_assert_str_eq(filter(changes[row][0], piece), changes[row][1]);
}

TEST(the_limit_on_parameters_is_exact)
{
    char text[KIB];

    text_format(text, sizeof text, CSI "%0*dm", COLOUR_PARAMETERS_MAX, 0);
    ck_assert_str_eq(filter(text, 1), text);
    text_format(text, sizeof text, CSI "%0*dm", COLOUR_PARAMETERS_MAX + 1, 0);
    ck_assert_str_eq(filter(text, 1), "");
}
