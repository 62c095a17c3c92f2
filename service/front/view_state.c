#include "service/front/view_state.h"

#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "service/wire/fault.h"

#define ELLIPSIS "\u2026"
#define NUMBER_MAX (1LL << 53) /* JavaScript's */
#define URL_MAX 2048

enum kind {
    TRUTH,
    NUMBER,
    LINE,
    PARAGRAPHS,
    FILE_NAME,
    CLIPBOARD,
    WORD,
    OBJECT,
    LIST
};

/* A table ends with a member that has no name. */
struct member {
    const char *name;
    enum kind kind;
    size_t max;                   /* characters, or items */
    const struct member *members; /* of an OBJECT, or of each item of a LIST */
    const char *words;            /* those that a WORD may be, between spaces */
};

/* clang-format off */
#define MEMBERS(...) (const struct member[]){__VA_ARGS__, {0}}

static const struct member dialog[] = {
    {"id", NUMBER},
    {"kind", WORD, .words = " alert confirm prompt beforeunload resubmit login external file select"
                            " picker menu "},
    {"site", LINE, 300}, {"message", PARAGRAPHS, 2000}, {"value", LINE, 2000}, {"multiple", TRUTH},
    {"options", LIST, 5000, MEMBERS({"label", LINE, 200}, {"group", LINE, 200}, {"disabled", TRUTH},
                                    {"hidden", TRUTH}, {"selected", TRUTH})},
    {"type", WORD, .words = " color date datetime-local month time week "},
    {"min", LINE, 40}, {"max", LINE, 40}, {"step", LINE, 40},
    {"link", LINE, URL_MAX}, {"image", LINE, URL_MAX}, {"editable", TRUTH}, {"selection", TRUTH},
    {0},
};

static const struct member state[] = {
    {"number", NUMBER},
    {"tabs", LIST, 100, MEMBERS({"id", NUMBER}, {"title", LINE, 120}, {"url", LINE, URL_MAX},
                                {"loading", TRUTH}, {"shown", TRUTH}, {"asks", TRUTH})},
    {"back", TRUTH}, {"forward", TRUTH}, {"sized", TRUTH}, {"drawn", TRUTH}, {"hung", TRUTH},
    {"found", TRUTH}, {"copied", TRUTH},
    {"cursor", WORD, .words = " default pointer text vertical-text crosshair cell move help wait"
        " progress not-allowed no-drop grab grabbing copy alias context-menu all-scroll zoom-in"
        " zoom-out col-resize row-resize ew-resize ns-resize nesw-resize nwse-resize n-resize"
        " e-resize s-resize w-resize ne-resize nw-resize se-resize sw-resize "},
    {"keyboard", WORD, .words = " text search email url tel decimal numeric "},
    {"link", LINE, 300}, {"tooltip", LINE, 300},
    {"failure", OBJECT, .members = MEMBERS({"host", LINE, 253}, {"port", NUMBER}, {"code", LINE, 60})},
    {"dialog", OBJECT, .members = dialog},
    {"downloads", LIST, 20, MEMBERS({"id", NUMBER}, {"name", FILE_NAME, VIEW_NAME_MAX},
                                    {"size", NUMBER},
                                    {"state", WORD, .words = " loading ready failed "})},
    {0},
};
/* clang-format on */

/* Decodes the character at `text`, which is valid UTF-8, and returns its length in bytes. */
static size_t decode(const char *text, uint32_t *character)
{
    size_t length = MAX(1, __builtin_clz(~((unsigned)(uint8_t)text[0] << 24)));

    *character = (uint8_t)text[0] & (0xff >> length);
    for (size_t i = 1; i < length; i++)
        *character = *character << 6 | (text[i] & 0x3f);
    return length;
}

/* These characters reorder the text around them, or break its line. */
static bool is_misleading(uint32_t character)
{
    return (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static bool is_allowed(uint32_t character, enum kind kind)
{
    if (character == '\n' || character == '\t')
        return kind == PARAGRAPHS || kind == CLIPBOARD;
    if (character < ' ' || (character >= 0x7f && character <= 0x9f))
        return false;
    if (kind == FILE_NAME && (character == '/' || character == '\\'))
        return false;
    return kind == CLIPBOARD || !is_misleading(character);
}

/* A long file name loses its middle, because its end says what the file is. */
static json_t *clean_text(const char *text, enum kind kind, size_t max)
{
    AUTO_FREE char *clean = malloc(strlen(text) + sizeof ELLIPSIS);
    size_t size = 0, count = 0, total = 0, tail = kind == FILE_NAME ? max / 4 : 0;
    uint32_t character;

    if (!clean)
        return NULL;
    for (const char *at = text; *at; total += is_allowed(character, kind))
        at += decode(at, &character);
    for (size_t length; *text; text += length) {
        length = decode(text, &character);
        if (!is_allowed(character, kind))
            continue;
        if (total <= max || count < max - tail - 1 || count >= total - tail)
            size = (size_t)((char *)mempcpy(clean + size, text, length) - clean);
        else if (count == max - tail - 1)
            size = (size_t)(stpcpy(clean + size, ELLIPSIS) - clean);
        count++;
    }
    return json_stringn(clean, size);
}

static json_t *clean_word(const char *text, const char *words)
{
    char spaced[32];
    bool is_known = text_is_name(text, sizeof spaced - 3, "-") &&
                    text_format(spaced, sizeof spaced, " %s ", text) && strstr(words, spaced);

    return json_string(is_known ? text : "");
}

static json_t *clean_object(json_t *given, const struct member *members);

/* NOLINTNEXTLINE(misc-no-recursion): the tables bound the depth. */
static json_t *clean_value(json_t *given, const struct member *member)
{
    const char *text = json_string_value(given) ?: "";
    json_t *list;

    switch (member->kind) {
    case TRUTH:
        return json_boolean(json_is_true(given));
    case NUMBER:
        return json_integer(MIN(MAX(json_integer_value(given), 0), NUMBER_MAX));
    case WORD:
        return clean_word(text, member->words);
    case OBJECT:
        return json_is_object(given) ? clean_object(given, member->members) : json_null();
    case LIST:
        list = json_array();
        for (size_t i = 0; i < MIN(json_array_size(given), member->max); i++)
            json_array_append_new(list, clean_object(json_array_get(given, i), member->members));
        return list;
    default:
        return clean_text(text, member->kind, member->max);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static json_t *clean_object(json_t *given, const struct member *members)
{
    json_t *clean = json_object();

    for (const struct member *member = members; member->name; member++)
        json_object_set_new(clean, member->name,
                            clean_value(json_object_get(given, member->name), member));
    return clean;
}

static json_t *parse(const struct blob *text, struct error *err)
{
    bool fits = json_measure((const char *)text->data, text->size).values <= VIEW_VALUES_MAX;
    json_t *parsed = fits ? json_parse(text->data, text->size, err) : NULL;

    /* The parser's own message would quote the guest. */
    if (!parsed)
        error_record(err, FAULT_GUEST, "the sandbox's browser sent nothing usable");
    return parsed;
}

json_t *view_state_read(const struct blob *text, struct error *err)
{
    AUTO_JSON *given = parse(text, err);

    return given ? clean_object(given, state) : NULL;
}

json_t *view_clipboard_read(const struct blob *text, struct error *err)
{
    AUTO_JSON *given = parse(text, err);
    const char *copied = json_get_string(given, "text") ?: "";

    if (strlen(copied) > VIEW_CLIPBOARD_MAX) {
        error_record(err, FAULT_TOO_LARGE, "the text is too long to copy; the limit is 1 MiB");
        return NULL;
    }
    return given ? clean_text(copied, CLIPBOARD, VIEW_CLIPBOARD_MAX) : NULL;
}

void view_name_encode(const char *encoded, char *out, size_t size)
{
    char name[4 * KIB];

    text_copy(name, sizeof name, encoded);
    text_percent_decode(name);

    AUTO_JSON *valid = utf8_string(name);
    AUTO_JSON *clean = clean_text(json_string_value(valid) ?: "", FILE_NAME, VIEW_NAME_MAX);
    const char *shown = json_string_length(clean) ? json_string_value(clean) : "download";

    for (*out = '\0'; *shown; shown++) {
        bool is_plain = text_is_name((char[]){*shown, '\0'}, 1, "-._");

        text_append(out, size, is_plain ? "%c" : "%%%02X", (uint8_t)*shown);
    }
}
