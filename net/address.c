#include "net/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"

bool address_parse(const char *text, uint32_t *address)
{
    struct in_addr parsed;

    if (inet_pton(AF_INET, text, &parsed) != 1)
        return false;
    *address = ntohl(parsed.s_addr);
    return true;
}

bool range_parse(const char *text, struct range *range)
{
    size_t length = strcspn(text, "/");
    struct address_text address;
    uint64_t prefix = 32;

    if (!text_format(address.text, sizeof address.text, "%.*s", (int)length, text) ||
        (text[length] && !text_to_number(text + length + 1, 32, &prefix)))
        return false;
    range->prefix = (unsigned)prefix;
    return address_parse(address.text, &range->address);
}

struct address_text address_format(uint32_t address)
{
    struct address_text text;

    inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, text.text, sizeof text.text);
    return text;
}
