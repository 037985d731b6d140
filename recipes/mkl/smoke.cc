// Runs one primitive and checks its numbers. dnnl_sgemm would pass with a broken CPU engine.
#include <dnnl.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) require_success(call, #call)

static void require_success(dnnl_status_t status, const char* call) {
    if (status == dnnl_success) return;
    fprintf(stderr, "%s gave status %d\n", call, static_cast<int>(status));
    exit(1);
}

static dnnl_primitive_desc_t describe_product(dnnl_engine_t engine, const dnnl_dims_t shape) {
    dnnl_primitive_desc_t product;
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t matrix;
    MUST(dnnl_memory_desc_create_with_tag(&matrix, 2, shape, dnnl_f32, dnnl_ab));
    MUST(dnnl_matmul_primitive_desc_create(&product, engine, matrix, matrix, NULL, matrix, NULL));
#else
    dnnl_memory_desc_t matrix;
    dnnl_matmul_desc_t operation;
    MUST(dnnl_memory_desc_init_by_tag(&matrix, 2, shape, dnnl_f32, dnnl_ab));
    MUST(dnnl_matmul_desc_init(&operation, &matrix, &matrix, NULL, &matrix));
    MUST(dnnl_primitive_desc_create(&product, &operation, NULL, engine, NULL));
#endif
    return product;
}

int main() {
    const dnnl_version_t* loaded = dnnl_version();
    if (loaded->major != DNNL_VERSION_MAJOR) {
        fprintf(stderr, "the headers are of oneDNN %d, but the loaded library is %d.%d.%d\n",
                DNNL_VERSION_MAJOR, loaded->major, loaded->minor, loaded->patch);
        return 1;
    }

    dnnl_engine_t engine;
    dnnl_stream_t stream;
    MUST(dnnl_engine_create(&engine, dnnl_cpu, 0));
    MUST(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));

    const dnnl_dims_t shape = {2, 2};
    float matrices[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {}};
    const float expected[4] = {19, 22, 43, 50};
    dnnl_primitive_desc_t product = describe_product(engine, shape);
    dnnl_exec_arg_t arguments[3] = {{DNNL_ARG_SRC}, {DNNL_ARG_WEIGHTS}, {DNNL_ARG_DST}};
    auto matrix = dnnl_primitive_desc_query_md(product, dnnl_query_src_md, 0);
    for (int index = 0; index < 3; index++) {
        MUST(dnnl_memory_create(&arguments[index].memory, matrix, engine, matrices[index]));
    }
    dnnl_primitive_t primitive;
    MUST(dnnl_primitive_create(&primitive, product));
    MUST(dnnl_primitive_execute(primitive, stream, 3, arguments));
    MUST(dnnl_stream_wait(stream));

    for (int index = 0; index < 4; index++) {
        if (matrices[2][index] == expected[index]) continue;
        fprintf(stderr, "element %d of a matrix product is %g, not %g\n", index, matrices[2][index],
                expected[index]);
        return 1;
    }
    return 0;
}
