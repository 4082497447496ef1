#include "common/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "common/wire/base.h"

#define DIGITS "0123456789"

/* Far above any real value, and small enough that sums and products cannot overflow. */
static const double largest_quantity = 1e15;

struct unit {
    const char *name;
    int64_t factor;
};

/* Largest first, for formatting, which stops at the unit whose factor is 1. */
static const struct unit size_units[] = {
    {"TiB", 1024 * GIB},   {"GiB", GIB},       {"MiB", MIB},    {"KiB", KIB}, {"B", 1},  {"", 1},
    {"TB", 1000000000000}, {"GB", 1000000000}, {"MB", 1000000}, {"KB", 1000}, {NULL, 0},
};
static const struct unit duration_units[] = {
    {"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}, {NULL, 0},
};

bool integer_parse(const char *text, int64_t least, int64_t most, int64_t *value)
{
    size_t length = text ? strlen(text) : 0;

    if (length == 0 || length > 18 || strspn(text, DIGITS) != length)
        return false;
    int64_t parsed = strtoll(text, NULL, 10);
    if (parsed < least || parsed > most)
        return false;
    *value = parsed;
    return true;
}

/* Reads one number and its unit, and moves `*text` past them. */
static bool quantity_read(const char **text, const struct unit *units, double *value)
{
    const char *at = *text;
    double number = 0, scale = 1;

    if (!isdigit((unsigned char)*at))
        return false;
    for (; isdigit((unsigned char)*at); at++)
        number = number * 10 + (*at - '0');
    if (at[0] == '.' && isdigit((unsigned char)at[1])) {
        for (at++; isdigit((unsigned char)*at); at++) {
            scale /= 10;
            number += (*at - '0') * scale;
        }
    }
    at += strspn(at, " ");

    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    for (; units->name; units++) {
        if (strlen(units->name) == length && strncasecmp(at, units->name, length) == 0) {
            *value = number * (double)units->factor;
            *text = at + length;
            return *value <= largest_quantity;
        }
    }
    return false;
}

bool size_parse(const char *text, int64_t *bytes)
{
    double value;

    if (!quantity_read(&text, size_units, &value) || *text)
        return false;
    *bytes = llround(value);
    return true;
}

bool duration_parse(const char *text, int64_t *ms)
{
    double total = 0, value;

    do {
        if (!quantity_read(&text, duration_units, &value))
            return false;
        total += value;
        if (total > largest_quantity)
            return false;
    } while (*text);
    *ms = llround(total);
    return true;
}

/* Uses the largest unit that the value fills `least` times, with at most one decimal. */
static struct unit_text quantity_text(int64_t value, const struct unit *unit, int64_t least,
                                      const char *gap)
{
    struct unit_text out;

    while (unit->factor > 1 && value < unit->factor * least && value != unit->factor)
        unit++;
    double rounded = round((double)value / (double)unit->factor * 10) / 10;
    snprintf(out.text, sizeof out.text, "%.*f%s%s", rounded == floor(rounded) ? 0 : 1, rounded, gap,
             unit->name);
    return out;
}

struct unit_text size_text(int64_t bytes)
{
    return quantity_text(bytes, size_units, 1, " ");
}

struct unit_text duration_text(int64_t ms)
{
    return quantity_text(ms, duration_units, ms < 60000 ? 1 : 2, "");
}

int64_t wall_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* What follows the seconds: a fraction, then "Z" or an offset. Gives the milliseconds to add. */
static bool time_parse_ending(const char *at, int64_t *ms)
{
    struct tm zone = {0};

    *ms = 0;
    if (*at == '.') {
        int scale = 100;
        for (at++; isdigit((unsigned char)*at); at++, scale /= 10)
            *ms += (*at - '0') * scale;
    }
    if (equal(at, "Z") || equal(at, "z"))
        return true;
    const char *end = *at == '+' || *at == '-' ? strptime(at + 1, "%H:%M", &zone) : NULL;
    *ms += (*at == '+' ? -60000 : 60000) * (int64_t)(zone.tm_hour * 60 + zone.tm_min);
    return end && !*end;
}

bool time_parse(const char *text, int64_t *ms)
{
    struct tm parts = {0};
    int64_t adjustment = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);

    if (rest && *rest) {
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
        if (rest && !time_parse_ending(rest, &adjustment))
            return false;
    }
    if (!rest)
        return false;
    *ms = (int64_t)timegm(&parts) * 1000 + adjustment;
    return true;
}

struct unit_text time_text(int64_t ms)
{
    struct unit_text out;
    time_t seconds = MAX(ms, 0) / 1000;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(MAX(ms, 0) % 1000));
    return out;
}
