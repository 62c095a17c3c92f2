#include "net/gateway/reply.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "net/gateway/names.h"

/* The layout of each record type's data: `before` bytes, then `names` names, then `after` bytes.
 * The data of a type that has no names is copied without being parsed. */
static const struct layout {
    uint16_t type;
    uint8_t before, names, after;
} layouts[] = {
    {ns_t_a},
    {ns_t_caa},
    {ns_t_cname, 0, 1},
    {ns_t_dnskey},
    {ns_t_ds},
    {ns_t_mx, NS_INT16SZ, 1},
    {ns_t_naptr},
    {ns_t_ns, 0, 1},
    {ns_t_ptr, 0, 1},
    {ns_t_soa, 0, 2, 5 * NS_INT32SZ},
    {ns_t_srv, 3 * NS_INT16SZ, 1},
    {ns_t_sshfp},
    {ns_t_tlsa},
    {ns_t_txt},
    {ns_t_uri},
};

static const struct layout *layout_of(uint16_t type)
{
    for (size_t i = 0; i < ARRAY_LEN(layouts); i++) {
        if (layouts[i].type == type)
            return &layouts[i];
    }
    return NULL;
}

bool reply_knows_type(uint16_t type)
{
    return layout_of(type) != NULL;
}

/* Copies a name in lower case. The root becomes an empty string. libc has already escaped any dot
 * inside a label. */
static bool copy_name(char name[HOST_NAME_SIZE], const char *text)
{
    bool whole = text_copy(name, HOST_NAME_SIZE, strcmp(text, ".") == 0 ? "" : text);

    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return whole;
}

static bool expand(const ns_msg *message, const struct layout *layout, struct record *record)
{
    const uint8_t *at = record->data, *end = at + record->size;
    char text[NS_MAXDNAME];

    if (record->size < layout->before)
        return false;

    uint8_t *out = mempcpy(record->expanded, at, layout->before);
    at += layout->before;
    for (unsigned i = 0; i < layout->names; i++) {
        int used = ns_name_unpack(ns_msg_base(*message), end, at, out, NS_MAXCDNAME);

        if (used < 0 || ns_name_ntop(out, text, sizeof text) < 0 ||
            (i == 0 && !copy_name(record->target, text)))
            return false;
        at += used;
        while (*out)
            out += *out + 1;
        out++;
    }
    if (end - at != layout->after)
        return false;
    record->data = record->expanded;
    record->size = (size_t)((uint8_t *)mempcpy(out, at, layout->after) - record->expanded);
    return true;
}

static bool next_of_type(const struct found *found, uint16_t type, struct reply_cursor *cursor,
                         struct record *record)
{
    const struct layout *layout = layout_of(type);
    ns_rr one;

    if (!layout || !found->message ||
        (cursor->next == 0 && ns_initparse(found->message, (int)found->size, &cursor->message) < 0))
        return false;
    while (ns_parserr(&cursor->message, ns_s_an, cursor->next++, &one) == 0) {
        if (one.type != type || one.rr_class != ns_c_in || strcasecmp(one.name, found->owner) != 0)
            continue;
        *record = (struct record){MIN(one.ttl, found->ttl), one.rdata, one.rdlength};
        if (layout->names == 0 || expand(&cursor->message, layout, record))
            return true;
    }
    return false;
}

bool reply_next(const struct found *found, struct reply_cursor *cursor, struct record *record)
{
    return next_of_type(found, found->type, cursor, record);
}

static bool follow_aliases(struct found *found)
{
    struct record alias;
    size_t used = 0;

    for (unsigned count = 0; next_of_type(found, ns_t_cname, &(struct reply_cursor){0}, &alias);) {
        if (++count > ALIASES_MAX || !alias.target[0] ||
            used + strlen(alias.target) + 2 > sizeof found->aliases)
            return false;
        used = (size_t)(stpcpy(found->aliases + used, alias.target) + 1 - found->aliases);
        text_copy(found->owner, sizeof found->owner, alias.target);
        found->ttl = alias.ttl;
    }
    return true;
}

static void read_addresses(struct found *found)
{
    struct reply_cursor cursor = {0};
    struct record record;

    while (found->count < ANSWER_ADDRESSES_MAX && reply_next(found, &cursor, &record)) {
        if (record.size == NS_INADDRSZ) {
            found->addresses[found->count++] = (uint32_t)ns_get32(record.data);
            found->ttl = record.ttl;
        }
    }
}

void reply_read(struct found *found, const char *name, uint16_t type, const uint8_t *message,
                size_t size)
{
    ns_msg parsed;

    *found = (struct found){.message = message, .size = size, .ttl = INT32_MAX, .type = type};
    text_copy(found->owner, sizeof found->owner, name);
    if (ns_initparse(message, (int)size, &parsed) < 0 ||
        (type != ns_t_cname && !follow_aliases(found))) {
        *found = (struct found){ns_r_servfail, .size = size};
        return;
    }
    found->code = ns_msg_getflag(parsed, ns_f_rcode);
    if (found->code == ns_r_noerror && type == ns_t_a)
        read_addresses(found);
}

/* The SOA record is in the answer section for a zone's own name, and in the authority section for
 * any name below it. */
bool reply_zone(const struct found *found, char zone[HOST_NAME_SIZE])
{
    ns_msg message;
    ns_rr one;

    if (!found->message || ns_initparse(found->message, (int)found->size, &message) < 0)
        return false;
    for (ns_sect section = ns_s_an; section <= ns_s_ns; section++) {
        for (int i = 0; ns_parserr(&message, section, i, &one) == 0; i++) {
            if (one.type == ns_t_soa && copy_name(zone, one.name) && zone[0] &&
                name_is_within(found->owner, zone))
                return true;
        }
    }
    return false;
}
