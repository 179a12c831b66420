/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* rankmux has its own */

#include "base/text.h"
#include "model/run.h"

#include <string.h>

/* Freed, and removed, after each test. */
extern struct arena scratch;
const char *scratch_dir(void);
const char *scratch_file(const char *name, const char *text);

int support_teardown(void **unused);

#define TEST(name) static void name(__attribute__((unused)) void **unused)
#define CASE(name) cmocka_unit_test_teardown(name, support_teardown)
#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        setlocale(LC_CTYPE, "C.UTF-8");                   \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#include <locale.h>

void assert_contains(const char *text, const char *part);

/* A seeded generator: the same numbers on every machine. */
void random_seed(uint64_t seed);
int random_below(int bound);

/* Plans the experiment whose file has `text`, with more settings as --set takes them. */
bool plan_text(struct run *run, const char *text, const char *const *overrides, struct error *err);

/* The same for one that must be right, or wrong: that gives the message. */
struct run *planned(const char *text);
const char *refusal(const char *text);
