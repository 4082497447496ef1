#include "common/wire/utf8.h"

#include <stdio.h>

#include "common/wire/base.h"

static const char replacement[] = {'\xEF', '\xBF', '\xBD'};

/* The size of the character at `bytes`, which may exceed `available`; 0 if what is there is
 * already invalid. The second byte's range rules out overlong forms and surrogates. */
static size_t character_size(const unsigned char *bytes, size_t available)
{
    unsigned char lead = bytes[0];

    if (lead < 0x80)
        return 1;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;

    for (size_t i = 1; i < size && i < available; i++, low = 0x80, high = 0xBF) {
        if (bytes[i] < low || bytes[i] > high)
            return 0;
    }
    return size;
}

static bool is_ascii_word(const char *text)
{
    uint64_t word;

    memcpy(&word, text, sizeof word);
    return (word & UINT64_C(0x8080808080808080)) == 0;
}

size_t utf8_valid_prefix(const char *text, size_t length)
{
    size_t at = 0;

    while (at < length) {
        if (length - at >= sizeof(uint64_t) && is_ascii_word(text + at)) {
            at += sizeof(uint64_t);
            continue;
        }
        size_t size = character_size((const unsigned char *)text + at, length - at);
        if (size == 0 || size > length - at)
            break;
        at += size;
    }
    return at;
}

size_t utf8_unfinished_suffix(const char *text, size_t length)
{
    for (size_t count = 1; count <= 3 && count <= length; count++) {
        if (character_size((const unsigned char *)text + length - count, count) > count)
            return count;
    }
    return 0;
}

char *utf8_repair(const char *text, size_t length, size_t *repaired_length)
{
    size_t valid = utf8_valid_prefix(text, length), used = 0;
    char *repaired = xrealloc(NULL, valid + (length - valid) * sizeof replacement + 1);

    for (size_t at = 0; at < length; valid = utf8_valid_prefix(text + at, length - at)) {
        memcpy(repaired + used, text + at, valid);
        used += valid;
        at += valid;
        if (at < length) {
            memcpy(repaired + used, replacement, sizeof replacement);
            used += sizeof replacement;
            at++;
        }
    }
    repaired[used] = '\0';
    if (repaired_length)
        *repaired_length = used;
    return repaired;
}

char *utf8_escape(const char *name)
{
    size_t length = strlen(name), valid = utf8_valid_prefix(name, length);
    char *escaped = xcalloc(valid + (length - valid) * (sizeof replacement + 2) + 1, 1);
    char *end = escaped;

    for (size_t at = 0; at < length; valid = utf8_valid_prefix(name + at, length - at)) {
        memcpy(end, name + at, valid);
        end += valid;
        at += valid;
        if (at < length)
            end += snprintf(end, sizeof replacement + 3, UTF8_REPLACEMENT "%02X",
                            (unsigned char)name[at++]);
    }
    return escaped;
}

void utf8_unescape(char *name)
{
    char *end = name;

    while (*name) {
        char *digits = starts_with(name, UTF8_REPLACEMENT) ? name + sizeof replacement : NULL;
        if (digits && strspn(digits, "89ABCDEF") > 0 && strspn(digits, "0123456789ABCDEF") > 1) {
            *end++ = (char)strtol((char[]){digits[0], digits[1], '\0'}, NULL, 16);
            name = digits + 2;
        } else {
            *end++ = *name++;
        }
    }
    *end = '\0';
}

void utf8_mask_invalid(char *text, size_t length)
{
    for (size_t at = utf8_valid_prefix(text, length); at < length;
         at += utf8_valid_prefix(text + at, length - at))
        text[at] = '?';
}

size_t utf8_mark_size(const char *text, size_t size)
{
    size_t mark = strlen(BYTE_ORDER_MARK);

    return size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
}
