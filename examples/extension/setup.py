from setuptools import setup

from extdeps.setuptools import BuildExtension, Extension

SHARED = {"depends": ["src/problem.h"], "version_script": "src/exports.map"}

setup(
    ext_modules=[
        Extension(
            "sparse_demo.cpu",
            ["src/cpu_module.cc", "src/problem.cc"],
            needs=["tbb"],
            cxx_flags=["-O3"],
            openmp=True,
            **SHARED,
        ),
        Extension(
            "sparse_demo.gpu",
            ["src/gpu_module.cc", "src/problem.cc", "src/residual.cu"],
            needs=["cublas", "cusparse"],
            cxx_flags=["-O3"],
            nvcc_flags=["-lineinfo"],
            cuda_archs="7.5 9.0+PTX",
            **SHARED,
        ),
    ],
    cmdclass={"build_ext": BuildExtension},
)
