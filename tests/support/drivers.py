"""A stub of NVIDIA's driver, which only says what it is. No CUDA call can run on it."""

import os

from support.libraries import shared_object, write_tree

_DRIVER = 'extern "C" int cuDriverGetVersion(int* version) {{ *version = {}; return {}; }}'
_NVML = """
static const int capabilities[] = {{{}}};
static const unsigned gpu_count = {};
enum {{ success, uninitialized, invalid_argument, no_permission = 4, insufficient_size = 7 }};
static int users;
extern "C" {{
int nvmlInit_v2() {{ return users++, success; }}
int nvmlShutdown() {{ return users ? (users--, success) : uninitialized; }}
int nvmlDeviceGetCount_v2(unsigned* count) {{
    return users ? (*count = gpu_count, success) : uninitialized;
}}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** device) {{
    if (!users) return uninitialized;
    if (index >= gpu_count) return invalid_argument;
    return capabilities[index] ? (*device = capabilities + index, success) : no_permission;
}}
int nvmlDeviceGetCudaComputeCapability(const int* device, int* major, int* minor) {{
    if (!users || !device) return users ? invalid_argument : uninitialized;
    return *major = *device / 10, *minor = *device % 10, success;
}}
int nvmlDeviceGetName(const int* device, char* name, unsigned room) {{
    if (!users || !device) return users ? invalid_argument : uninitialized;
    if (room < 96) return insufficient_size;  // the longest name that NVML may give
    for (const char* letter = "Stub GPU"; (*name++ = *letter++);) {{}}
    return success;
}}
}}
"""


def stub_driver(folder, cuda=13000, gpus=(90,), status=0):
    """The variables under which a child process finds this driver. It may not use a GPU of 0."""
    nvml = _NVML.format(", ".join(map(str, (*gpus, 0))), len(gpus))
    files = {
        "libcuda.so.1": shared_object(_DRIVER.format(cuda, status), "libcuda.so.1"),
        "libnvidia-ml.so.1": shared_object(nvml, "libnvidia-ml.so.1"),
    }
    return {"LD_LIBRARY_PATH": os.fspath(write_tree(folder, files))}
