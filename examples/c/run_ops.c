/* Runs mkl_matmul and mkl_conv, with no Python in the process.
 *
 *     eval "cc -std=c99 run_ops.c $(extdeps flags mkl --cflags) -ldl -o run_ops"
 *     ./run_ops "$(extdeps info mkl --json | jq -r .op_library)"
 */
#include <dlfcn.h>
#include <extdeps/op_abi.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_ARGUMENTS 16

static const ExtdepsApi* api;
static const ExtdepsDevice cpu = {EXTDEPS_CPU, 0};

static void check(ExtdepsStatus status) {
    if (status == EXTDEPS_OK) return;
    fprintf(stderr, "status %d: %s\n", (int)status, api ? api->last_error() : "unknown ABI");
    exit(1);
}

static ExtdepsTensor float_tensor(int32_t rank, const int64_t* shape) {
    ExtdepsTensor tensor = {0};
    tensor.device = cpu;
    tensor.rank = rank;
    tensor.dtype = (ExtdepsDtype){EXTDEPS_DTYPE_FLOAT, 32, 1};
    tensor.shape = shape;
    return tensor;
}

/* The arguments that are not set keep their defaults. */
typedef struct {
    int32_t op;
    ExtdepsValue values[MOST_ARGUMENTS];
} Arguments;

static Arguments arguments_of(const char* op) {
    Arguments arguments = {0};
    check(api->find_op(op, &arguments.op));
    return arguments;
}

static ExtdepsValue* set(Arguments* arguments, const char* name, int32_t kind) {
    int32_t index;
    check(api->find_argument(arguments->op, name, &index));
    arguments->values[index].kind = kind;
    return &arguments->values[index];
}

static ExtdepsCall* create(const Arguments* arguments) {
    const ExtdepsOpInfo* info;
    ExtdepsCall* call;
    check(api->op_info(arguments->op, &info));
    check(api->create(arguments->op, arguments->values, info->argument_count, cpu, NULL, &call));
    return call;
}

static void bind_input(ExtdepsCall* call, const char* name, const float* data, size_t bytes) {
    int32_t index;
    check(api->find_input(call, name, &index));
    check(api->bind_input(call, index, data, bytes));
}

static void run_and_print(ExtdepsCall* call, const char* label) {
    const ExtdepsBufferInfo* output;
    check(api->output(call, 0, &output));
    float* result = malloc(output->bytes);
    check(api->bind_output(call, 0, result, output->bytes));
    check(api->run(call, NULL));
    printf("%s:", label);
    for (size_t index = 0; index < output->bytes / sizeof(float); index++) {
        printf(" %g", result[index]);
    }
    printf("\n");
    free(result);
}

static void multiply(void) {
    const int64_t shape[] = {2, 2};
    const ExtdepsTensor matrix = float_tensor(2, shape);
    float a[] = {1, 2, 3, 4};
    const float b[] = {5, 6, 7, 8};

    Arguments arguments = arguments_of("mkl_matmul");
    set(&arguments, "a", EXTDEPS_VALUE_TENSOR)->as.tensor = &matrix;
    set(&arguments, "b", EXTDEPS_VALUE_TENSOR)->as.tensor = &matrix;
    ExtdepsCall* call = create(&arguments);
    bind_input(call, "a", a, sizeof a);
    bind_input(call, "b", b, sizeof b);
    run_and_print(call, "matmul");
    a[0] = 0; /* a call runs any number of times, on what its buffers hold then */
    run_and_print(call, "again");
    check(api->destroy(call));
}

static void convolve(void) {
    const int64_t image_shape[] = {1, 1, 2, 4}, filter_shape[] = {1, 1, 2, 2};
    const ExtdepsTensor image = float_tensor(4, image_shape),
                        filter = float_tensor(4, filter_shape);
    const float x[] = {1, 2, 3, 4, 5, 6, 7, 8}, w[] = {1, 0, 0, 10};

    Arguments arguments = arguments_of("mkl_conv");
    set(&arguments, "x", EXTDEPS_VALUE_TENSOR)->as.tensor = &image;
    set(&arguments, "w", EXTDEPS_VALUE_TENSOR)->as.tensor = &filter;
    set(&arguments, "stridew", EXTDEPS_VALUE_INT)->as.integer = 2;
    ExtdepsCall* call = create(&arguments);
    bind_input(call, "x", x, sizeof x);
    bind_input(call, "w", w, sizeof w);
    run_and_print(call, "conv");
    check(api->destroy(call));
}

int main(int count, char** words) {
    void* library = count == 2 ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    ExtdepsGetApi get_api = NULL;
    if (library) *(void**)&get_api = dlsym(library, "extdeps_get_api");
    if (!get_api) {
        fprintf(stderr, "%s\n", count == 2 ? dlerror() : "usage: run_ops OP_LIBRARY");
        return 2;
    }
    check(get_api(EXTDEPS_ABI_VERSION, &api));

    for (int32_t op = 0; op < api->op_count; op++) {
        const ExtdepsOpInfo* info;
        check(api->op_info(op, &info));
        printf("%s\n", info->signature);
    }
    multiply();
    convolve();
    return 0;
}
