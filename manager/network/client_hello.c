#include "manager/network/client_hello.h"

enum {
    LARGEST_HELLO = 32 * 1024,
    HANDSHAKE_RECORD = 22,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 2 + 32,
    SERVER_NAME = 0,
    ENCRYPTED_HELLO = 0xfe0d,
    ENCRYPTED_NAME = 0xffce,
};

/* Reading past the end gives zeros and nothing, and sets `*is_short`. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool *is_short;
};

static struct cursor take(struct cursor *from, size_t size)
{
    if (size > from->left) {
        *from->is_short = true;
        from->left = size = 0;
    }
    struct cursor part = {from->at, size, from->is_short};

    from->at += size;
    from->left -= size;
    return part;
}

static size_t take_number(struct cursor *from, size_t width)
{
    struct cursor digits = take(from, width);
    size_t number = 0;

    for (size_t i = 0; i < digits.left; i++)
        number = number << 8 | digits.at[i];
    return number;
}

/* A part that follows its own length. */
static struct cursor take_vector(struct cursor *from, size_t width)
{
    return take(from, take_number(from, width));
}

static bool name_read(struct cursor extension, char name[HOST_SIZE])
{
    struct cursor list = take_vector(&extension, 2);
    size_t kind = take_number(&list, 1);
    struct cursor text = take_vector(&list, 2);
    struct endpoint endpoint;
    struct error ignored;

    if (*name || kind != 0 || list.left > 0 || extension.left > 0 ||
        !endpoint_parse((struct span){(const char *)text.at, text.left}, ANY_PORT, &endpoint,
                        &ignored) ||
        endpoint.port != ANY_PORT)
        return false;
    copy_text(name, HOST_SIZE, endpoint.host);
    return true;
}

static bool hello_read(struct cursor hello, char name[HOST_SIZE], struct error *err)
{
    take(&hello, VERSION_AND_RANDOM);
    take_vector(&hello, 1); /* the session's id */
    take_vector(&hello, 2); /* ciphers */
    take_vector(&hello, 1); /* compression */
    struct cursor extensions = take_vector(&hello, hello.left > 0 ? 2 : 0);
    bool is_sound = hello.left == 0;

    while (is_sound && extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct cursor extension = take_vector(&extensions, 2);
        if (type == ENCRYPTED_HELLO || type == ENCRYPTED_NAME)
            return error_set(
                err, ERR_FORBIDDEN,
                "its TLS hello hides the host's name; turn off Encrypted Client Hello");
        is_sound = type != SERVER_NAME || name_read(extension, name);
    }
    return (is_sound && !*hello.is_short) ||
           error_set(err, ERR_FORBIDDEN, "its TLS hello is malformed");
}

enum parse_result client_hello_name(struct evbuffer *input, char name[HOST_SIZE], struct error *err)
{
    size_t available = MIN(evbuffer_get_length(input), LARGEST_HELLO), size = 0;
    bool is_short = false;
    struct cursor records = {evbuffer_pullup(input, (ssize_t)available), available, &is_short};
    scoped_free uint8_t *message = xcalloc(available + 1, 1);

    *name = '\0';
    while (records.left > 0 && records.at[0] == HANDSHAKE_RECORD) { /* a hello may span several */
        take(&records, 3);
        struct cursor part = take_vector(&records, 2);
        memcpy(message + size, part.at, part.left);
        size += part.left;

        bool is_partial = false;
        struct cursor whole = {message, size, &is_partial};
        size_t type = take_number(&whole, 1);
        struct cursor hello = take_vector(&whole, 3);
        if (!is_partial && type == CLIENT_HELLO)
            return hello_read(hello, name, err) ? PARSE_DONE : PARSE_FAILED;
    }
    if (records.left == 0 && available < LARGEST_HELLO)
        return PARSE_NEEDS_MORE;
    error_set(err, ERR_FORBIDDEN,
              "only TLS can follow CONNECT; for any other protocol, the operator can add a "
              "service to the policy");
    return PARSE_FAILED;
}
