// What the test programs share. Each runs in a folder that holds the artifacts.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "samples.h"
#include "tfcrt.h"

#define F32 ((tfcrt_dtype){TFCRT_FLOAT, 32, 1})
#define I64 ((tfcrt_dtype){TFCRT_INT, 64, 1})
#define BOOL ((tfcrt_dtype){TFCRT_BOOL, 8, 1})
#define AXES(...) ((int64_t[]){__VA_ARGS__})

static _Thread_local tfcrt_error error;

#define REQUIRE(holds)                                                                     \
    do {                                                                                   \
        if (!(holds)) {                                                                    \
            fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #holds, error.message); \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)

#define SUCCEEDS(call) REQUIRE((call) == TFCRT_OK)
#define FAILS(call, code, text) \
    REQUIRE((call) == (code) && error.status == (code) && strstr(error.message, (text)))

static inline tfcrt_tensor tensor(const void *data, tfcrt_dtype dtype, int ndim, int64_t *shape) {
    return (tfcrt_tensor){
        .data = (void *)data, .device = {TFCRT_CPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
}

static inline tfcrt_function *load(const char *path, size_t threads) {
    tfcrt_function *function;
    SUCCEEDS(tfcrt_load_file(path, threads, &function, &error));
    return function;
}

// Whether these are JAX's results for so many samples from the `first`.
static inline bool agrees_with_jax(const float *chances, int first, int count) {
    for (int i = 0; i < count * CLASSES; i++)
        if (!(fabsf(chances[i] - expected[first * CLASSES + i]) <= 1e-6f)) return false;
    return true;
}
