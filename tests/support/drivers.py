"""A stub of NVIDIA's driver, which only says what it is. No CUDA call can run on it."""

import os

from support.libraries import shared_object, write_tree

_DRIVER = 'extern "C" int cuDriverGetVersion(int* version) {{ *version = {}; return {}; }}'
_NVML = """
static const int capabilities[] = {{{}}};
extern "C" {{
int nvmlInit_v2() {{ return 0; }}
int nvmlShutdown() {{ return 0; }}
int nvmlDeviceGetCount_v2(unsigned* count) {{ *count = {}; return 0; }}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** device) {{
    *device = capabilities + index;
    return 0;
}}
int nvmlDeviceGetCudaComputeCapability(const int* device, int* major, int* minor) {{
    *major = *device / 10, *minor = *device % 10;
    return 0;
}}
int nvmlDeviceGetName(const int*, char* name, unsigned) {{
    for (const char* letter = "Stub GPU"; (*name++ = *letter++);) {{}}
    return 0;
}}
}}
"""


def stub_driver(folder, cuda=13000, gpus=(90,), status=0):
    """The variables under which a child process finds this driver."""
    nvml = _NVML.format(", ".join(map(str, (*gpus, 0))), len(gpus))
    files = {
        "libcuda.so.1": shared_object(_DRIVER.format(cuda, status), "libcuda.so.1"),
        "libnvidia-ml.so.1": shared_object(nvml, "libnvidia-ml.so.1"),
    }
    return {"LD_LIBRARY_PATH": os.fspath(write_tree(folder, files))}
