#include "net/gateway/hello.h"

#include "tests/unit/test.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define SERVER_NAME(nine_bytes) "\0\0\0\16\0\14\0\0\11" nine_bytes
#define OTHER_EXTENSION "\0\53\0\3\2\3\4"

static char name[HOST_NAME_SIZE];

/* A client hello with these extensions, in records of `record_size` bytes. */
static size_t compose(uint8_t *out, const char *extensions, size_t size, size_t record_size)
{
    uint8_t message[256] = {1, 0, 0, (uint8_t)(43 + size), 3, 3, [40] = 2, 0x13, 1, 1};
    uint8_t *at = out;

    message[46] = (uint8_t)size;
    memcpy(message + 47, extensions, size);
    size += 47;
    for (size_t done = 0; done < size; done += record_size) {
        size_t part = MIN(record_size, size - done);

        at = mempcpy(at, (uint8_t[]){22, 3, 1, 0, (uint8_t)part}, 5);
        at = mempcpy(at, message + done, part);
    }
    return (size_t)(at - out);
}

TEST(a_tls_hello_is_read_however_it_is_cut_into_records_and_segments)
{
    uint8_t data[KIB];

    for (size_t record_size = 1; record_size < 80; record_size++) {
        size_t size = compose(data, BYTES(OTHER_EXTENSION SERVER_NAME("A.Example")), record_size);

        for (size_t part = 0; part < size; part++)
            MUST(hello_read(data, part, name) == HELLO_INCOMPLETE);
        ck_assert_int_eq(hello_read(data, size, name), HELLO_NAMED);
        ck_assert_str_eq(name, "a.example");
    }
}

static const struct {
    const char *data;
    size_t size;
    enum hello result;
} extensions[] =
    {
        {BYTES(SERVER_NAME("a.example")), HELLO_NAMED},
        {BYTES(""), HELLO_NAMELESS},
        {BYTES(OTHER_EXTENSION), HELLO_NAMELESS},
        {BYTES(SERVER_NAME("192.0.2.1")), HELLO_NAMELESS},
        {BYTES(SERVER_NAME("a.example") SERVER_NAME("b.example")), HELLO_BAD},
        {BYTES("\0\0\0\12\0\10\0\0\1x\0\0\1y"), HELLO_BAD},
        {BYTES(SERVER_NAME("x\0example")), HELLO_BAD},
        {BYTES(SERVER_NAME("a.exampl")), HELLO_BAD},
        {BYTES(SERVER_NAME("a.example") "\0"), HELLO_BAD},
},
  requests[] = {
      {BYTES("GET / HTTP/1.1\r\nHost: a.example\r\n\r\n"), HELLO_NAMED},
      {BYTES("\r\nOPTIONS * HTTP/1.0\nhOsT:\tA.Example.:8080 \n\n"), HELLO_NAMED},
      {BYTES("PUT / HTTP/1.1\r\nX-Host: b\r\nHost:a.example\r\n\r\nHost: b\r\n"), HELLO_NAMED},
      {BYTES("GET / HTTP/1.1\r\nHost: a.example\r\n"), HELLO_INCOMPLETE},
      {BYTES("GET / HTTP/1.0\r\n\r\n"), HELLO_NAMELESS},
      {BYTES("GET / HTTP/1.1\r\nHost: 192.0.2.1:80\r\n\r\n"), HELLO_NAMELESS},
      {BYTES("SSH-2.0-client\r\n"), HELLO_NAMELESS},
      {BYTES("EHLO a.example\r\n"), HELLO_NAMELESS},
      {BYTES("\0\0\0\10"), HELLO_NAMELESS},
      {BYTES("GET http://b.example/ HTTP/1.1\r\nHost: a.example\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\r\nHost: a.example\r\nHost: b.example\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\r\nHost : b.example\r\nHost: a.example\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\r\nHost: a.example\r\n b.example:80\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\r\nX: y\rHost: b.example\r\nHost: a.example\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\rHost: b.example\r\nHost: a.example\r\n\r\n"), HELLO_BAD},
      {BYTES("GET / HTTP/1.1\r\nHost: a.example:80@b.example\r\n\r\n"), HELLO_BAD},
};

TEST_EACH(a_tls_hello_names_one_host_or_none, extensions)
{
    uint8_t data[KIB];
    size_t size = compose(data, extensions[row].data, extensions[row].size, 255);

    ck_assert_int_eq(hello_read(data, size, name), extensions[row].result);
    ck_assert_str_eq(name, extensions[row].result == HELLO_NAMED ? "a.example" : "");
}

TEST(another_kind_of_record_inside_a_hello_is_bad)
{
    uint8_t data[KIB];
    size_t size = compose(data, BYTES(SERVER_NAME("a.example")), 20);

    ck_assert_int_eq(hello_read(data, size, name), HELLO_NAMED);
    data[25] = 23;
    ck_assert_int_eq(hello_read(data, size, name), HELLO_BAD);
}

TEST_EACH(a_request_names_a_host_only_if_no_server_could_read_another, requests)
{
    const uint8_t *data = (const uint8_t *)requests[row].data;

    for (size_t part = 0; part < requests[row].size; part++) {
        enum hello early = hello_read(data, part, name);

        ck_assert(early == HELLO_INCOMPLETE || early == requests[row].result);
    }
    ck_assert_int_eq(hello_read(data, requests[row].size, name), requests[row].result);
    ck_assert_str_eq(name, requests[row].result == HELLO_NAMED ? "a.example" : "");
}

TEST(a_hello_that_never_ends_is_bad_at_the_limit)
{
    static const uint8_t data[HELLO_SIZE_MAX] = "GET / HTTP/1.1\r\nCookie: ";

    ck_assert_int_eq(hello_read(data, sizeof data - 1, name), HELLO_INCOMPLETE);
    ck_assert_int_eq(hello_read(data, sizeof data, name), HELLO_BAD);
}

TEST(a_tls_hello_that_claims_16_mib_is_bad_at_the_limit)
{
    static const uint8_t record[] = {22, 3, 1, 0x10, 0, 1, 0xff, 0xff, 0xff};
    static uint8_t data[MIB];

    for (size_t at = 0; at < sizeof data; at += 5 + 4 * KIB)
        memcpy(data + at, record, sizeof record);
    ck_assert_int_eq(hello_read(data, HELLO_SIZE_MAX - 1, name), HELLO_INCOMPLETE);
    ck_assert_int_eq(hello_read(data, HELLO_SIZE_MAX, name), HELLO_BAD);
    ck_assert_int_eq(hello_read(data, sizeof data, name), HELLO_BAD);
}
