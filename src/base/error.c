#include "base/error.h"

#include <stdio.h>

void error_set(struct error *err, const char *format, ...)
{
    struct error worded; /* the arguments may point into `err` */
    va_list args;
    va_start(args, format);
    vsnprintf(worded.text, sizeof worded.text, format, args);
    va_end(args);
    *err = worded;
}

void error_locate(struct error *err, const char *format, ...)
{
    char place[sizeof err->text / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    error_set(err, "%s: %s", place, err->text);
}
