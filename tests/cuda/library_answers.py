"""Prints what a library answers to calls that need no GPU: `library_answers.py NAME`.

The real one and its stand-in must print the same.
"""

import ctypes
import sys
from ctypes import byref, c_double, c_float, c_int, c_size_t, c_ulonglong, c_void_p

import extdeps

FLOAT, HALF, NHWC = 0, 2, 1
LARGEST = 2**31 - 1


def ints(values):
    return (c_int * len(values))(*values)


def cudnn(library):
    def answer(kind, function, *arguments):
        descriptor = c_void_p()
        assert getattr(library, f"cudnnCreate{kind}Descriptor")(byref(descriptor)) == 0
        lists = (ints(one) if isinstance(one, list) else one for one in arguments)
        status = getattr(library, function)(descriptor, *lists)
        print(function, arguments, "is refused" if status else "is taken")

    shapes = [[2] * rank for rank in range(10)]
    shapes += [[1, 1, 1, extent] for extent in (-1, 0, LARGEST)]
    shapes += [[1, 1, 2**15, 2**16], [1, 2, 2**15, 2**16 - 1], [2**16, 2**16, 2**16, 2**16]]
    for shape in shapes:
        strides = [1]
        for extent in reversed(shape[1:]):
            strides.insert(0, min(max(extent, 1) * strides[0], LARGEST))
        answer("Tensor", "cudnnSetTensorNdDescriptor", HALF, len(shape), shape, strides)
        for layout in (0, NHWC):
            answer("Filter", "cudnnSetFilterNdDescriptor", HALF, layout, len(shape), shape)
    for strides in [8, 4, 2, 0], [8, 4, 2, -1], [1, 1, 1, 1], [LARGEST, 4, 2, 1], [2**30, 4, 2, 1]:
        answer("Tensor", "cudnnSetTensorNdDescriptor", FLOAT, 4, [2] * 4, strides)
    answer("Tensor", "cudnnSetTensorNdDescriptor", 99, 4, [2] * 4, [8, 4, 2, 1])
    answer("Filter", "cudnnSetFilterNdDescriptor", 99, 0, 4, [2] * 4)
    answer("Filter", "cudnnSetFilterNdDescriptor", FLOAT, 99, 4, [2] * 4)

    def convolution(rank=2, padding=0, stride=1, dilation=1, mode=1, compute=FLOAT):
        lists = ([value] * max(rank, 1) for value in (padding, stride, dilation))
        answer("Convolution", "cudnnSetConvolutionNdDescriptor", rank, *lists, mode, compute)

    for number in (-1, 0, 1, 2, 3, 4, 6, 7, 9, LARGEST):
        convolution(rank=min(number, 10))
        convolution(padding=number), convolution(stride=number), convolution(dilation=number)
        convolution(mode=number), convolution(compute=number)
        answer("Convolution", "cudnnSetConvolutionGroupCount", number)
        answer("Convolution", "cudnnSetConvolutionMathType", number)


def curand(library):
    generator = c_void_p()
    assert library.curandCreateGeneratorHost(byref(generator), 100) == 0
    for name, element, parameters in [
        ("Uniform", c_float, ()),
        ("UniformDouble", c_double, ()),
        ("Normal", c_float, (c_float(0), c_float(1))),
        ("NormalDouble", c_double, (c_double(0), c_double(1))),
    ]:
        library.curandSetPseudoRandomGeneratorSeed(generator, c_ulonglong(7))
        library.curandSetGeneratorOffset(generator, c_ulonglong(0))
        for count in (0, 1, 2, 3, 4):
            values, function = (element * 4)(), getattr(library, f"curandGenerate{name}")
            status = function(generator, values, c_size_t(count), *parameters)
            print(name, count, status, [round(value, 4) for value in values])


if __name__ == "__main__":
    name = sys.argv[1]
    library: ctypes.CDLL = extdeps.install(name, ops=False).cdll
    globals()[name](library)
