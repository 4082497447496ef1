/* IP addresses, and which of them a sandbox's connection may go to. Nothing here uses a socket. */
#pragma once

#include <netinet/in.h>

#include "common/error.h"
#include "common/wire/base.h"

/* An IPv4 address is held in its mapped form, ::ffff:A.B.C.D, so both spellings are one address. */
struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    int bits; /* of all 128 */
};

struct ranges {
    struct range *items;
    size_t count;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

bool address_parse(const char *text, struct address *address);
struct address_text address_text(const struct address *address);
bool address_is_loopback(const struct address *address);

/* For AF_INET and AF_INET6. The second returns the size. */
struct address address_of_socket(const struct sockaddr *from);
socklen_t address_to_socket(const struct address *address, int port, struct sockaddr_storage *to);

/* "10.20.0.0/16", or one address. */
bool range_parse(const char *text, struct range *range, struct error *err);
bool ranges_hold(struct ranges ranges, const struct address *address);

/* If no policy can open any of the range, what it is, such as "link-local"; or NULL. */
const char *range_why_barred(const struct range *range);

/* A public address passes, and so does a private one within `private_ranges`. */
bool address_judge(const struct address *address, struct ranges private_ranges, struct error *err);
