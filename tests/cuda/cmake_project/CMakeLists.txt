# A CUDA project that has never heard of extdeps.
cmake_minimum_required(VERSION 3.25)
project(ordinary C CXX)
set(CMAKE_CUDA_ARCHITECTURES 75)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
file(WRITE ${CMAKE_BINARY_DIR}/version.txt ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})

add_executable(kernels kernels.cu twice.cu)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(kernels CUDA::cudart_static CUDA::cuda_driver CUDA::cublas)

add_executable(libraries libraries.cc)
target_link_libraries(
    libraries CUDA::cudart CUDA::cublas CUDA::cublasLt CUDA::cufft CUDA::cufftw CUDA::curand
    CUDA::cusparse CUDA::cusolver CUDA::nvrtc CUDA::nvtx3 CUDA::culibos)

# The linker must find the driver's libraries for the program too, which does not name them.
add_library(driver SHARED driver.c)
target_link_libraries(driver PRIVATE CUDA::cuda_driver CUDA::nvml)
add_executable(indirect indirect.c)
target_link_libraries(indirect driver)
