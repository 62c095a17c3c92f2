/* Fuzzes the parser of a client's first bytes. A host name that it finds must be well formed, and
 * the result must not depend on how the input is split. */
#include "net/gateway/hello.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    static const char tls[] = "\100\26\3\1\0\2\1\0\26\3\1\0\67\0\65\3\3"
                              "thirty-two bytes that are random"
                              "\0\0\2\23\1\1\0\0\12\0\0\0\6\0\4\0\0\1x";

    fuzz_seed(tls, sizeof tls - 1);
    fuzz_seed_text("\20GET / HTTP/1.1\r\nA: b\r\nHost: a.example:80\r\n\r\n");
}

void fuzz_one(struct input input)
{
    char name[HOST_NAME_SIZE], other[HOST_NAME_SIZE];
    size_t cut = input_number(&input, 1);
    enum hello result = hello_read(input.data, input.size, name);

    if (hello_read(input.data, MIN(cut, input.size), other) != HELLO_INCOMPLETE)
        MUST(result != HELLO_INCOMPLETE && strcmp(name, other) == 0);
    if (result == HELLO_NAMED)
        MUST(host_name_clean(other, name, strlen(name)) && strcmp(name, other) == 0);
}
