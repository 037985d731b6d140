// The loader finds PoCL through a file in the prefix, and PoCL compiles with its own LLVM.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "work.h"

void work(void) {
    cl_platform_id platform;
    cl_device_id device;
    MUST(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL) == CL_SUCCESS);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    const char* text =
        "kernel void fill(global int* x) { int i = get_global_id(0); x[i] = popcount(i * 77); }";
    cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    MUST(clBuildProgram(program, 1, &device, "", NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = clCreateKernel(program, "fill", NULL);
    int numbers[16];
    size_t count = 16;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof numbers, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    MUST(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
    MUST(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    print_hex("counts", numbers, sizeof numbers);
}
