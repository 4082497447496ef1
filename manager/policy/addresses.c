#include "manager/policy/addresses.h"

#include <arpa/inet.h>

#include "common/units.h"

enum { ALL_BITS = 128, MAPPED_BITS = 96, MAPPED_BYTES = MAPPED_BITS / 8 };

static const struct range ipv4 = {{{[10] = 0xff, [11] = 0xff}}, MAPPED_BITS};

/* Clouds serve their hosts' credentials in these, or they lead to an address that is not the one
 * that was judged. */
static const struct {
    const char *range, *what;
} barred[] = {
    {"0.0.0.0/8", "unspecified"},
    {"100.64.0.0/10", "carrier-grade NAT"},
    {"168.63.129.16", "a cloud's metadata service"},
    {"169.254.0.0/16", "link-local"},
    {"192.0.0.0/24", "reserved"},
    {"192.88.99.0/24", "6to4"},
    {"224.0.0.0/3", "multicast or reserved"},
    {"64:ff9b::/32", "NAT64"},
    {"2001::/32", "Teredo"},
    {"2002::/16", "6to4"},
    {"fd00:ec2::/32", "a cloud's metadata service"},
    {"fd20:ce::254", "a cloud's metadata service"},
    {"fe80::/10", "link-local"},
    {"ff00::/8", "multicast"},
};

static const char *const not_public[] = {
    "10.0.0.0/8",     "127.0.0.0/8",   "172.16.0.0/12",   "192.0.2.0/24",
    "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24",
    "2001::/23",      "2001:db8::/32", "3fff::/20",
};

static bool bit_at(const struct address *address, int index)
{
    return address->bytes[index / 8] >> (7 - index % 8) & 1;
}

static bool range_holds(const struct range *range, const struct address *address)
{
    for (int i = 0; i < range->bits; i++) {
        if (bit_at(&range->first, i) != bit_at(address, i))
            return false;
    }
    return true;
}

bool address_parse(const char *text, struct address *address)
{
    *address = ipv4.first;
    return inet_pton(AF_INET, text, address->bytes + MAPPED_BYTES) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

struct address_text address_text(const struct address *address)
{
    struct address_text out;

    if (range_holds(&ipv4, address))
        inet_ntop(AF_INET, address->bytes + MAPPED_BYTES, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof out.text);
    return out;
}

struct address address_of_socket(const struct sockaddr *from)
{
    struct address address = ipv4.first;

    if (from->sa_family == AF_INET)
        memcpy(address.bytes + MAPPED_BYTES, &((const struct sockaddr_in *)from)->sin_addr,
               sizeof(struct in_addr));
    else
        memcpy(address.bytes, &((const struct sockaddr_in6 *)from)->sin6_addr,
               sizeof address.bytes);
    return address;
}

socklen_t address_to_socket(const struct address *address, int port, struct sockaddr_storage *to)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    bool is_ipv4 = range_holds(&ipv4, address);
    socklen_t size = is_ipv4 ? sizeof four : sizeof six;

    memcpy(&four.sin_addr, address->bytes + MAPPED_BYTES, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    memcpy(to, is_ipv4 ? (const void *)&four : &six, size);
    return size;
}

bool range_parse(const char *text, struct range *range, struct error *err)
{
    const char *slash = strchr(text, '/');
    scoped_free char *first = xstrndup(text, strcspn(text, "/"));
    int skipped = strchr(first, ':') ? 0 : MAPPED_BITS;
    int64_t bits = ALL_BITS - skipped;

    if (!address_parse(first, &range->first) ||
        (slash && !integer_parse(slash + 1, 0, bits, &bits)))
        return error_set(err, ERR_INVALID,
                         "\"%.80s\" is not a range of addresses; write one like 10.20.0.0/16",
                         text);
    range->bits = skipped + (int)bits;
    for (int i = range->bits; i < ALL_BITS; i++) {
        if (bit_at(&range->first, i))
            return error_set(err, ERR_INVALID,
                             "\"%.80s\" does not begin its range; give the range's first address, "
                             "or leave out /%d to mean that one address",
                             text, (int)bits);
    }
    return true;
}

bool ranges_hold(struct ranges ranges, const struct address *address)
{
    for (size_t i = 0; i < ranges.count; i++) {
        /* "::/0" is all of IPv6, and says nothing of IPv4. */
        if (range_holds(&ranges.items[i], address) &&
            range_holds(&ipv4, &ranges.items[i].first) == range_holds(&ipv4, address))
            return true;
    }
    return false;
}

static bool is_within(const struct range *inner, const char *outer_text)
{
    struct range outer;
    struct error never;

    return range_parse(outer_text, &outer, &never) && inner->bits >= outer.bits &&
           range_holds(&outer, &inner->first);
}

bool address_is_loopback(const struct address *address)
{
    struct range alone = {*address, ALL_BITS};

    return is_within(&alone, "127.0.0.0/8") || is_within(&alone, "::1");
}

const char *range_why_barred(const struct range *range)
{
    for (size_t i = 0; i < COUNT_OF(barred); i++) {
        if (is_within(range, barred[i].range))
            return barred[i].what;
    }
    /* The other ways to wrap an IPv4 address lie here. */
    if (is_within(range, "::/8") && !is_within(range, "::ffff:0:0/96") && !is_within(range, "::1"))
        return "reserved";
    return NULL;
}

static bool is_public(const struct range *alone)
{
    for (size_t i = 0; i < COUNT_OF(not_public); i++) {
        if (is_within(alone, not_public[i]))
            return false;
    }
    return range_holds(&ipv4, &alone->first) || is_within(alone, "2000::/3");
}

bool address_judge(const struct address *address, struct ranges private_ranges, struct error *err)
{
    struct range alone = {*address, ALL_BITS};
    const char *what = range_why_barred(&alone);

    if (what)
        return error_set(err, ERR_FORBIDDEN,
                         "its address, %s, is %s, which only a policy's service can reach",
                         address_text(address).text, what);
    return is_public(&alone) || ranges_hold(private_ranges, address) ||
           error_set(err, ERR_FORBIDDEN,
                     "its address, %s, is not public; the operator can add it to the policy's "
                     "network.private_ranges",
                     address_text(address).text);
}
