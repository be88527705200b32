// Classifies two samples with an artifact of examples/c/predict.mlir, whose path is the argument.

#include <stdio.h>
#include <stdlib.h>

#include "tfcrt.h"

static tfcrt_error error;

static void check(tfcrt_status status) {
    if (status != TFCRT_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static tfcrt_tensor matrix(float *data, int64_t *shape) {
    return (tfcrt_tensor){
        .data = data, .device = {TFCRT_CPU, 0}, .ndim = 2, .dtype = {TFCRT_FLOAT, 32, 1}, .shape = shape};
}

int main(int argc, char **argv) {
    tfcrt_function *predict;
    check(tfcrt_load_file(argc > 1 ? argv[1] : "predict.tfcx", 1, &predict, &error));

    float samples[] = {1, 0, -1, 2, 0.5f, 0.5f, 0.5f, -2};
    tfcrt_tensor input = matrix(samples, (int64_t[]){2, 4});

    // Set up for this batch size.
    int64_t shape[2];
    size_t bytes;
    check(tfcrt_result_shapes(predict, &input, 1, shape, 2, &error));
    check(tfcrt_workspace_bytes(predict, &input, 1, &bytes, &error));
    float *chances = malloc(shape[0] * shape[1] * sizeof(float));
    void *workspace = malloc(bytes);
    tfcrt_tensor result = matrix(chances, shape);

    // This allocates nothing.
    check(tfcrt_call_into(predict, &input, 1, &result, 1, workspace, bytes, &error));
    for (float *row = chances; row < chances + shape[0] * shape[1]; row += shape[1])
        printf("%.3f %.3f %.3f\n", row[0], row[1], row[2]);

    free(workspace);
    free(chances);
    tfcrt_free(predict);
    return 0;
}
