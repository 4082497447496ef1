/* An input of fuzz_http.c is sent as it is, but for a few bytes that stand for what a fuzzer could
 * not guess. */
#pragma once

enum marker {
    ROUTE = 0xF8,   /* the request line of the route that the next byte numbers */
    KEYS,           /* headers that open every door */
    BODY,           /* the end of the headers, with the length of what follows, up to a marker */
    PADDING,        /* enough spaces to make a large request, in a body */
    SERVER_S_TURN,  /* what has been written so far arrives apart from the rest */
    ABRUPT_GOODBYE, /* the client leaves without waiting */
};
