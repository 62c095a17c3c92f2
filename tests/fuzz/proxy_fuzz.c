/* Fuzzes the proxy client. An input is the proxy's URL, a NUL, and then the proxy's replies. */
#include "net/proxy.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    static const char http[] = "http://a:b%20@c:1/\0HTTP/1.1 200 OK\r\n\r\n";
    static const char socks[] = "socks5://a:b@192.0.2.1\0\5\2\1\0\5\0\0\3\1x\0\0";

    fuzz_seed(http, sizeof http - 1);
    fuzz_seed(socks, sizeof socks - 1);
}

void fuzz_one(struct input input)
{
    AUTO_FREE char *url = strndup((const char *)input.data, input.size);
    uint8_t message[PROXY_MESSAGE_MAX];
    struct proxy proxy;
    struct error err;

    MUST(url);
    if (proxy_parse(&proxy, url, &err) < 0)
        return;
    MUST(proxy.host[0] && proxy.port);
    input_take(&input, strlen(url) + 1);
    for (struct handshake handshake = {&proxy, UINT32_MAX, UINT16_MAX}; !handshake.done;) {
        MUST(handshake_build_request(&handshake, message) < sizeof message - 1);

        ssize_t size = handshake_read_reply(&handshake, input.data, input.size, &err);
        if (size <= 0) {
            MUST(!handshake.done);
            return;
        }
        MUST(input_take(&input, (size_t)size).size == (size_t)size);
    }
}
