/* Bytes changed at random rarely make a request, so half of the changes add whole pieces of one. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/http_input.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

struct piece {
    const char *bytes;
    size_t size;
};
/* clang-format off */
#define PIECE(text) {text, sizeof(text) - 1}
/* clang-format on */
#define HEADER(text) PIECE(text "\r\n")
#define TOOL_CALL(name, arguments)                                                                 \
    PIECE("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"" name   \
          "\",\"arguments\":" arguments "}}")

static const struct piece queries[] = {
    PIECE(""),
    PIECE(""),
    PIECE("?path=a "),
    PIECE("?label=a:b&limit=1&state=all "),
    PIECE("?path=a&signature=v1_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA "),
};

static const struct piece headers[] = {
    HEADER("Content-Length: 0"),
    HEADER("Content-Length: 5"),
    HEADER("Content-Length: 9999999"),
    HEADER("Transfer-Encoding: chunked"),
    HEADER("Expect: 100-continue"),
    HEADER("Connection: close"),
    HEADER("Accept: text/event-stream"),
    HEADER("Idempotency-Key: k"),
    HEADER("Connect-Timeout-Ms: 1"),
    HEADER("Content-Encoding: gzip"),
    HEADER("Content-Type: application/connect+json"),
    HEADER("Content-Type: multipart/form-data; boundary=bb"),
    HEADER("MCP-Protocol-Version: 2026-07-28"),
    HEADER(" folded"),
};

static const struct piece bodies[] = {
    PIECE(""),
    PIECE("{\"code\":\"1\"}"),
    PIECE("{\"timeout\":1,\"path\":\"a\",\"process\":{\"pid\":1}}"),
    PIECE("2\r\n{}\r\n0\r\n\r\n"),
    PIECE("\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0"),
    PIECE("--bb\r\nContent-Disposition: form-data; name=\"file\"; filename=\"f\"\r\n\r\nx\r\n"
          "--bb--\r\n"),
    PIECE("\0\0\0\0\x17{\"process\":{\"cmd\":\"a\"}}"),
    PIECE("\0\0\0\0\x1f{\"start\":{\"process\":{\"pid\":1}}}"),
    PIECE("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\"}"),
    TOOL_CALL("run_python_code", "{\"code\":\"1\"}"),
    TOOL_CALL("write_file", "{\"path\":\"a\",\"content\":\"\"}"),
};

struct input {
    uint8_t *data;
    size_t size, capacity;
    unsigned random;
};

static size_t roll(struct input *input, size_t bound)
{
    return (size_t)rand_r(&input->random) % bound;
}

static void insert(struct input *input, size_t at, struct piece piece)
{
    if (input->size + piece.size > input->capacity)
        return;
    memmove(input->data + at + piece.size, input->data + at, input->size - at);
    memcpy(input->data + at, piece.bytes, piece.size);
    input->size += piece.size;
}

static void insert_byte(struct input *input, size_t at, size_t byte)
{
    insert(input, at, (struct piece){&(char){(char)byte}, 1});
}

static void request_append(struct input *input)
{
    insert_byte(input, input->size, ROUTE);
    insert_byte(input, input->size, roll(input, ROUTE));
    insert(input, input->size, queries[roll(input, COUNT_OF(queries))]);
    if (roll(input, 4))
        insert_byte(input, input->size, KEYS);
    for (size_t count = roll(input, 3); count > 0; count--)
        insert(input, input->size, headers[roll(input, COUNT_OF(headers))]);
    if (roll(input, 4))
        insert_byte(input, input->size, BODY);
    else
        insert(input, input->size, (struct piece)PIECE("\r\n"));
    insert(input, input->size, bodies[roll(input, COUNT_OF(bodies))]);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct input input = {data, size, capacity, seed};
    const uint8_t *body = memchr(data, BODY, size);

    switch (roll(&input, 8)) {
    case 0:
        input.size = 0;
        request_append(&input);
        break;
    case 1:
        request_append(&input);
        break;
    case 2:
        insert(&input, body ? (size_t)(body - data) : size,
               headers[roll(&input, COUNT_OF(headers))]);
        break;
    case 3:
        insert_byte(&input, roll(&input, size + 1), PADDING + roll(&input, 3));
        break;
    default:
        return LLVMFuzzerMutate(data, size, capacity);
    }
    return input.size;
}
