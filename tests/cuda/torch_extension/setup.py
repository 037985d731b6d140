"""A torch CUDA extension that has never heard of extdeps."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="scaling",
    ext_modules=[CUDAExtension("scaling", ["scaling.cpp", "scale.cu"], libraries=["cublas"])],
    cmdclass={"build_ext": BuildExtension},
)
