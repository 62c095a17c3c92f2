#include "base/json.h"

#include "base/document.h"
#include "base/text.h"
#include "tests/unit/test.h"

struct sample {
    uint64_t count;
    const char *name;
    unsigned colour;
    bool flag;
    json_t *words;
};

static const char *const colours[] = {"red", "green", NULL};

static const struct field fields[] = {
    {"count", FIELD_NUMBER, offsetof(struct sample, count), true, 1, 9},
    {"name", FIELD_STRING, offsetof(struct sample, name), false, 1, 3},
    {"colour", FIELD_CHOICE, offsetof(struct sample, colour), .choices = colours},
    {"flag", FIELD_BOOL, offsetof(struct sample, flag)},
    {"words", FIELD_STRINGS, offsetof(struct sample, words), .max = 2},
    {0},
};

static json_t *document;
static struct sample sample;

static int parse(const char *text)
{
    json_decref(document);
    document = json_parse(text, strlen(text), &err);
    return document ? 0 : -1;
}

static int read_sample(const char *text)
{
    TRY(parse(text));
    return json_read_fields(document, fields, &sample, &err);
}

TEST(fields_fill_the_struct)
{
    assert_ok(read_sample("\xef\xbb\xbf{\"count\":9, \"name\":\"abc\", \"colour\":\"green\","
                          "\"flag\":true, \"words\":[\"a\",\"b\"]}"));
    ck_assert(sample.count == 9 && sample.colour == 1 && sample.flag);
    ck_assert_str_eq(sample.name, "abc");
    ck_assert_uint_eq(json_array_size(sample.words), 2);
}

TEST(an_absent_or_null_field_keeps_its_value)
{
    sample = (struct sample){.name = "old", .flag = true};
    assert_ok(read_sample("{\"count\":1, \"name\":null}"));
    ck_assert_str_eq(sample.name, "old");
    ck_assert(sample.flag);
}

static const struct {
    const char *text, *message;
} faults[] = {
    {"", "bad JSON"},
    {"[]", "expected a JSON object"},
    {"{\"count\":1} x", "bad JSON"},
    {"{\"count\":1,\n\"count\":2}", "line 2: duplicate"},
    {"{\"count\":1, \"name\":\"a\\u0000b\"}", "bad JSON"},
    {"{\"count\":null}", "\"count\" is missing"},
    {"{\"count\":0}", "from 1 to 9"},
    {"{\"count\":10}", "from 1 to 9"},
    {"{\"count\":-1}", "from 1 to 9"},
    {"{\"count\":1.0}", "whole number"},
    {"{\"count\":1, \"name\":\"abcd\"}", "string of 1 to 3 bytes"},
    {"{\"count\":1, \"colour\":\"Red\"}", "must be \"red\" or \"green\""},
    {"{\"count\":1, \"flag\":1}", "true or false"},
    {"{\"count\":1, \"words\":[\"a\",2]}", "at most 2 strings"},
    {"{\"count\":1, \"words\":[\"a\",\"b\",\"c\"]}", "at most 2 strings"},
    {"{\"count\":1, \"other\":1}", "\"other\" is not a supported field"},
};

TEST_EACH(a_fault_is_named, faults)
{
    assert_fails(read_sample(faults[row].text), EINVAL, faults[row].message);
}

TEST(a_lenient_reader_skips_unknown_keys)
{
    assert_ok(parse("{\"count\":2, \"other\":1}"));
    assert_ok(json_read_known(document, fields, &sample, &err));
    ck_assert_uint_eq(sample.count, 2);
}

static int parse_nested(const char *key, int depth)
{
    char text[256];

    text_format(text, sizeof text, "{\"%s\":", key);
    for (int i = 0; i < 2 * (depth - 1); i++)
        text_append(text, sizeof text, "%c", i < depth - 1 ? '[' : ']');
    text_append(text, sizeof text, "}");
    return parse(text);
}

static const char *const keys[] = {"plain", "[[[", "]]]", "\\\"]]]", "\\\\"};

TEST_EACH(depth_is_bounded_and_strings_do_not_count, keys)
{
    assert_ok(parse_nested(keys[row], JSON_DEPTH_MAX));
    assert_fails(parse_nested(keys[row], JSON_DEPTH_MAX + 1), EINVAL, "nests deeper");
}

/* The object is one of the values. */
static int parse_document(size_t values)
{
    AUTO_FREE char *text = malloc(2 * values + 8);
    char *end = stpcpy(text, "{\"a\":[0");

    for (size_t i = 2; i < values; i++)
        end = stpcpy(end, ",0");
    end = stpcpy(end, "]}");

    AUTO_JSON *parsed = document_parse(text, (size_t)(end - text), &err);
    return parsed ? 0 : -1;
}

TEST(the_values_of_a_document_are_bounded)
{
    assert_ok(parse_document(DOCUMENT_VALUES_MAX));
    assert_fails(parse_document(DOCUMENT_VALUES_MAX + 1), EINVAL, "more than 65536 values");
}
