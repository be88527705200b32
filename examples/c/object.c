/* Calls a function from JAX at several batch sizes, and compares its results with JAX's.
 * docs/object-files.md has the commands that build it. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "predict.h"
#include "samples.h"

static void check(int status) {
    if (status != 0) {
        fprintf(stderr, "predict: %s\n", predict_message(status));
        exit(EXIT_FAILURE);
    }
}

/* Classifies the first `batch` samples, and says whether JAX agrees. */
static bool agrees(int64_t batch) {
    size_t bytes;
    check(predict_workspace_bytes(batch, &bytes));
    void *workspace = aligned_alloc(PREDICT_WORKSPACE_ALIGNMENT, bytes);

    float odds[SAMPLES * CLASSES];
    check(predict(batch, samples, odds, workspace, bytes));
    free(workspace);

    int64_t shape[PREDICT_RESULT0_RANK];
    check(predict_result_shape(batch, 0, shape));
    int64_t count = shape[0] * shape[1], right = 0;
    for (int64_t i = 0; i < count; i++) {
        right += fabsf(odds[i] - expected[i]) < 1e-6f;
    }
    printf("batch %d: %d of %d numbers agree with JAX\n", (int)batch, (int)right, (int)count);
    return right == batch * CLASSES;
}

int main(void) {
    return agrees(1) && agrees(7) && agrees(SAMPLES) ? EXIT_SUCCESS : EXIT_FAILURE;
}
