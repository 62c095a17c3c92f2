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

/* Parses a document of `values` JSON values, counting the enclosing object as one. */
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

struct owner {
    char name[4];
    uint64_t age;
};

struct record {
    uint64_t bits, limit;
    struct owner owner, heir;
    bool flag;
    unsigned colour;
    const char *note;
    json_t *labels, *items, *words;
};

#define IN_RECORD(member) offsetof(struct record, member)

static const struct field owner_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct owner, name), true, 2, 3},
    {"age", FIELD_NUMBER, offsetof(struct owner, age), false, 1, 99},
    {0},
};

static const struct field request_fields[] = {
    {"cold", FIELD_BITS, IN_RECORD(bits), .max = 0x1},
    {"kept", FIELD_BITS, IN_RECORD(bits), false, 0x2, 0xc},
    {"limit", FIELD_LIMIT, IN_RECORD(limit), .max = 9},
    {0},
};

static const struct field record_fields[] = {
    {"flag", FIELD_BOOL, IN_RECORD(flag)},
    {"", FIELD_TABLE, IN_RECORD(owner), .fields = owner_fields},
    {"heir", FIELD_NESTED, IN_RECORD(heir), .fields = owner_fields},
    {"colour", FIELD_CHOICE, IN_RECORD(colour), .min = 1, .choices = colours},
    {"note", FIELD_STRING, IN_RECORD(note), .max = 9},
    {"labels", FIELD_OBJECT, IN_RECORD(labels)},
    {"items", FIELD_ARRAY, IN_RECORD(items), .max = 2},
    {"words", FIELD_STRINGS, IN_RECORD(words), .max = 2},
    {0},
};

static struct record record;

static int read_record(const struct field *table, const char *text)
{
    json_decref(document);
    document = test_json(text);
    return json_read_fields(document, table, &record, &err);
}

static void assert_written_as(const char *text)
{
    AUTO_JSON *written = json_write_fields(record_fields, &record);
    AUTO_JSON *expected = test_json(text);
    AUTO_FREE char *got = json_dumps(written, 0);
    AUTO_FREE char *wanted = json_dumps(expected, 0);

    ck_assert_str_eq(got, wanted);
}

static const struct {
    const char *text;
    uint64_t bits;
} bit_cases[] = {
    {"{}", 0x100},
    {"{'cold':false, 'kept':null}", 0x100},
    {"{'cold':true}", 0x101},
    {"{'kept':false}", 0x102},
    {"{'cold':true, 'kept':true}", 0x10d},
};

TEST_EACH(a_boolean_adds_the_bits_for_its_value, bit_cases)
{
    record.bits = 0x100;
    assert_ok(read_record(request_fields, bit_cases[row].text));
    ck_assert_uint_eq(record.bits, bit_cases[row].bits);
}

TEST(a_limit_of_zero_differs_from_an_absent_one)
{
    assert_ok(read_record(request_fields, "{}"));
    ck_assert_uint_eq(record.limit, 0);
    assert_ok(read_record(request_fields, "{'limit':0}"));
    ck_assert_uint_eq(record.limit, UINT64_MAX);
    assert_ok(read_record(request_fields, "{'limit':9}"));
    ck_assert_uint_eq(record.limit, 9);
}

TEST(text_is_copied_and_outlives_its_document)
{
    memset(record.owner.name, 'x', sizeof record.owner.name);
    assert_ok(read_record(record_fields, "{'name':'abc'}"));
    json_object_clear(document);
    ck_assert_str_eq(record.owner.name, "abc");
}

TEST(an_included_table_reads_the_same_object_at_its_own_offset)
{
    assert_ok(read_record(record_fields, "{'name':'ab', 'age':7, 'flag':true}"));
    ck_assert(record.owner.age == 7 && record.flag && record.bits == 0 && record.heir.age == 0);
}

static const struct {
    const struct field *table;
    const char *text, *message;
} record_faults[] = {
    {request_fields, "{'cold':1}", "\"cold\" must be true or false"},
    {request_fields, "{'limit':10}", "from 0 to 9"},
    {request_fields, "{'limit':-1}", "from 0 to 9"},
    {record_fields, "{'name':'a'}", "string of 2 to 3 bytes"},
    {record_fields, "{'name':'ab\\u00e9'}", "string of 2 to 3 bytes"},
    {record_fields, "{'name':12}", "string of 2 to 3 bytes"},
    {record_fields, "{'age':1}", "\"name\" is missing"},
    {record_fields, "{'name':'ab', '':{}}", "\"\" is not a supported field"},
    {record_fields, "{'name':'ab', 'heir':{}}", "heir: \"name\" is missing"},
};

TEST_EACH(a_fault_in_bits_a_limit_text_or_an_included_table_is_named, record_faults)
{
    assert_fails(read_record(record_faults[row].table, record_faults[row].text), EINVAL,
                 record_faults[row].message);
}

TEST(writing_gives_back_what_was_read_in_the_order_of_the_table)
{
    const char *text = "{'flag':true, 'name':'ab', 'age':99, 'heir':{'name':'cde', 'age':1},"
                       "'colour':'green', 'note':'', 'labels':{'a':'b'}, 'items':[1, null],"
                       "'words':['w']}";

    assert_ok(read_record(record_fields, text));
    assert_written_as(text);
    ck_assert_uint_eq(record.labels->refcount, 1);
}

TEST(writing_leaves_out_null_pointers_empty_text_and_numbers_out_of_range)
{
    record = (struct record){.owner.age = 0, .heir.age = 100, .colour = 1};
    assert_written_as("{'flag':false, 'heir':{}, 'colour':'red'}");
}

static const unsigned unnamed_colours[] = {0, 3, 4, UINT32_MAX};

TEST_EACH(writing_leaves_out_a_choice_that_has_no_name, unnamed_colours)
{
    record.colour = unnamed_colours[row];
    assert_written_as("{'flag':false, 'heir':{}}");
}
