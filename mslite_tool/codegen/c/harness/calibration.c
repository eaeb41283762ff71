#include "calibration.h"

#include <stdlib.h>
#include <string.h>

#include "files.h"
#include "show.h"

#define TOLERANCE 1e-3
#define GAPS " \t\r,;"
#define DIGITS "0123456789"

/* Points into the file's text. */
struct Expected {
    const char *name;
    char *extents, *values;
    size_t size;
    double peak; /* of the finite values */
    bool compared;
    Expected *next;
};

static char *skip(char *text, const char *characters) { return text + strspn(text, characters); }
static char *line_end(char *text) { return text + strcspn(text, "\n"); }

/* Past gaps, line breaks and comments. */
static char *next_word(char *text)
{
    while (*(text = skip(text, GAPS "\n")) == '#')
        text = line_end(text);
    return text;
}

static bool take_value(char **text, double *value)
{
    char *start = next_word(*text);
    *value = strtod(start, text);
    return *text != start && strchr(GAPS "\n", **text);
}

/* Whether the rest of a heading is a rank and that many extents. */
static bool is_shape(char *text)
{
    const unsigned long rank = strtoul(text, NULL, 10);
    unsigned long words = 0;
    for (; strspn(text, DIGITS); words++)
        text = skip(skip(text, DIGITS), GAPS);
    return !*text && words && words - 1 == rank;
}

/* A name may hold spaces, so the shape starts at the first word from which it reads as one. */
static bool parse_heading(char *line, Expected *tensor)
{
    char *name_end = line + strcspn(line, GAPS), *rest;
    while (*(rest = skip(name_end, GAPS)) && !is_shape(rest))
        name_end = rest + strcspn(rest, GAPS);
    if (!*rest)
        return false;
    *name_end = '\0';
    tensor->name = line;
    tensor->extents = rest = skip(rest, DIGITS);
    double size = 1, extent;
    while (take_value(&rest, &extent))
        size *= extent;
    tensor->size = size < (double)SIZE_MAX ? (size_t)size : SIZE_MAX;
    return true;
}

Calibration read_calibration(const char *path)
{
    Calibration calibration = {.path = path};
    Expected **last = &calibration.tensors;
    size_t bytes;
    char *text = read_file(path, &bytes);
    if (strlen(text) != bytes)
        fail("%s is not calibration text", path);
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    for (text = next_word(text); *text; text = next_word(text)) {
        Expected *tensor = *last = allocate(sizeof *tensor);
        char *heading = text, *end = line_end(text);
        const int number = ++calibration.listed;
        tensor->values = text = *end ? end + 1 : end;
        *end = '\0';
        if (!parse_heading(heading, tensor))
            fail("%s: tensor %d does not start with a line NAME RANK D0 D1 ...", path, number);
        for (size_t i = 0; i < tensor->size; i++) {
            double value;
            if (!take_value(&text, &value))
                fail("%s: value %lu of tensor %d is missing or not a number", path, (unsigned long)i + 1, number);
            if (isfinite(value))
                tensor->peak = fmax(tensor->peak, fabs(value));
        }
        if (tensor->size && !strchr("\n#", *skip(text, GAPS)))
            fail("%s: tensor %d has more values than its shape holds", path, number);
        last = &tensor->next;
    }
    return calibration;
}

/* Extents of 1 do not count. */
static bool same_shape(const Tensor *t, const Expected *expected)
{
    char *text = expected->extents;
    for (int axis = 0; axis < t->rank; axis++) {
        double extent = 1;
        while (t->shape[axis] != 1 && extent == 1 && take_value(&text, &extent)) {}
        if (extent != t->shape[axis])
            return false;
    }
    return t->size == expected->size;
}

static bool matches(const Tensor *t, const Expected *expected, const char *layer)
{
    if (!same_shape(t, expected)) {
        printf("MISMATCH in layer %s, tensor %s: the expected shape is [%s ]\n", layer, t->name, expected->extents);
        return false;
    }
    const double allowed = nn_is_float(t) ? TOLERANCE * expected->peak : 0;
    char *text = expected->values;
    size_t wrong = 0, first = 0;
    double first_wanted = 0, wanted;
    for (size_t i = 0; i < t->size && take_value(&text, &wanted); i++) {
        const double got = stored_value(t, i);
        if (got != wanted && !(fabs(got - wanted) <= allowed) && wrong++ == 0) {
            first = i;
            first_wanted = wanted;
        }
    }
    if (wrong)
        printf("MISMATCH in layer %s, tensor %s: %lu of %lu values differ; [%lu] is %.9g, not %.9g\n", layer, t->name,
               (unsigned long)wrong, (unsigned long)t->size, (unsigned long)first, stored_value(t, first),
               first_wanted);
    return !wrong;
}

void compare(Calibration *calibration, const Tensor *t, const char *layer)
{
    for (Expected *expected = calibration->tensors; expected; expected = expected->next)
        if (!expected->compared && strcmp(expected->name, t->name) == 0) {
            expected->compared = true;
            calibration->compared++;
            calibration->mismatched += !matches(t, expected, layer);
        }
}

bool conclude(const Calibration *calibration)
{
    const int compared = calibration->compared, others = calibration->listed - compared;
    if (!compared)
        fail("%s names no tensor that this network computes", calibration->path);
    printf("%s: %d of %d tensors match %s", calibration->mismatched ? "FAILED" : "PASSED",
           compared - calibration->mismatched, compared, calibration->path);
    if (others)
        printf(" (%d more there are not computed here)", others);
    putchar('\n');
    return !calibration->mismatched;
}
