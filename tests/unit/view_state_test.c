#include "service/front/view_state.h"

#include "service/wire/fault.h"
#include "tests/unit/test.h"

static json_t *read_with(json_t *(*reader)(const struct blob *, struct error *), json_t *given)
{
    AUTO_JSON *owned = given;
    AUTO_FREE char *text = json_dumps(owned, 0);

    return reader(&(struct blob){(uint8_t *)text, strlen(text)}, &err);
}

static json_t *repeated(char letter, size_t count, const char *end)
{
    AUTO_FREE char *text = calloc(1, count + 1);

    return json_sprintf("%s%s", (char *)memset(text, letter, count), end);
}

TEST(a_state_has_the_known_members_and_no_others)
{
    AUTO_JSON *state = read_with(view_state_read,
                                 json_pack("{si ss si ss ss}", "number", -1, "back", "yes", "link",
                                           7, "cursor", "text vertical-text", "script", "a"));

    ck_assert_int_eq(json_get_integer(state, "number"), 0);
    ck_assert(json_is_false(json_object_get(state, "back")));
    ck_assert(json_is_array(json_object_get(state, "tabs")) && !json_object_get(state, "script"));
    ck_assert_str_eq(json_get_string(state, "link"), "");
    ck_assert_str_eq(json_get_string(state, "cursor"), "");
}

TEST(text_loses_what_could_disguise_it_and_a_file_name_keeps_its_end)
{
    AUTO_JSON *state =
        read_with(view_state_read, json_pack("{ss so s[{so}]}", "link", "a\n\x1b\u202e\u202c\u00e9",
                                             "tooltip", repeated('a', 301, ""), "downloads", "name",
                                             repeated('a', 500, ".exe")));
    AUTO_JSON *cut = repeated('a', 299, "\u2026");
    const char *name =
        json_get_string(json_array_get(json_object_get(state, "downloads"), 0), "name");

    ck_assert_str_eq(json_get_string(state, "link"), "a\u00e9");
    ck_assert(json_equal(json_object_get(state, "tooltip"), cut));
    ck_assert_str_eq(name + VIEW_NAME_MAX - 1 + strlen("\u2026") - strlen(".exe"), ".exe");
}

TEST(a_list_is_cut_and_too_many_values_are_refused)
{
    AUTO_JSON *tabs = json_array();

    while (json_array_size(tabs) < 101)
        json_array_append_new(tabs, json_integer(1));

    AUTO_JSON *state = read_with(view_state_read, json_pack("{sO}", "tabs", tabs));
    ck_assert_uint_eq(json_array_size(json_object_get(state, "tabs")), 100);
    while (json_array_size(tabs) <= VIEW_VALUES_MAX)
        json_array_append_new(tabs, json_integer(1));
    ck_assert(!read_with(view_state_read, json_pack("{sO}", "tabs", tabs)));
    ck_assert_int_eq(err.code, FAULT_GUEST);
}

TEST(copied_text_keeps_its_lines_and_is_never_cut)
{
    AUTO_JSON *lines = read_with(view_clipboard_read, json_pack("{ss}", "text", "a\tb\n\x1b[c"));
    AUTO_JSON *most = read_with(view_clipboard_read,
                                json_pack("{so}", "text", repeated('a', VIEW_CLIPBOARD_MAX, "")));

    ck_assert_str_eq(json_string_value(lines), "a\tb\n[c");
    ck_assert_uint_eq(json_string_length(most), VIEW_CLIPBOARD_MAX);
    ck_assert(!read_with(view_clipboard_read,
                         json_pack("{so}", "text", repeated('a', VIEW_CLIPBOARD_MAX, "b"))));
    ck_assert_int_eq(err.code, FAULT_TOO_LARGE);
}
