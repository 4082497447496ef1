/* The framing of a guest's stream (docs/channel.md): a tag, then a length or an index. */
#pragma once

enum {
    STREAM_NEW = 'N',
    STREAM_REFERENCE = 'R',
    STREAM_HEAD_SIZE = 5,
    STREAM_MOST_PIECES = 1000000,
};
