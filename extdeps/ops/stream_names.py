"""The names that op code may use without defining them, by what they do to CUDA's streams."""

import re

from extdeps.cxx.features import STANDARD_WORDS


def _any_of(*names: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(names).split()))


_CXX = """
    alignas alignof and auto bool break case catch char class const const_cast constexpr continue
    decltype default delete do double dynamic_cast else enum explicit extern false final float for
    friend goto if inline int long maybe_unused mutable namespace new noexcept nodiscard noreturn
    not nullptr operator or override private protected public register reinterpret_cast return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typename union unsigned unused using virtual void volatile while
"""
_STANDARD = r"""
    std(::(?!function$|j?thread$|async$)\w+)* _[_A-Z]\w* _mm\w+ omp_\w+ u?int\w*_t s?size_t
    (U?INT\d*|U?L?LONG|SIZE|FLT|DBL)_(MIN|MAX|EPSILON) EXIT_\w+ assert exit free fflush getenv
    stderr stdout ptrdiff_t NULL
"""
_OURS = r"""
    extdeps(_arithmetic)?(::(?!set_current_stream)\w+)* current_stream EXTDEPS_\w+ DECLARE_jit_run
    jittor (Op|Var|VarPtr|NanoVector|NanoString|NodeFlags|JK)(::\w+)? ns_\w+ exe
    get_op_info add_jit_define dtype_infer numeric_min numeric_max cublas_handle
    (ASSERT|CHECK)(op)? LOG[a-z]+ checkCudaErrors u?int\d* b?float\d+ complex\d+ index_t
"""
_CUDA = r"""
    dim3 half2? nv_bfloat162? (make_)?(u?(char|short|int|long|longlong)|float|double)[1-4]
    cu(Float|Double)?Complex cu[a-z]+[A-Z]\w*_t CU(DA|BLAS|DNN|FFT|RAND|SPARSE|SOLVER)\w*_[A-Z\d_x]+
    cufft(Handle|Result|(Double)?(Real|Complex)) curandState\w* cudaDataType cudaSuccess
    cudaError\w* cudaMemcpy(Kind|Default|(Host|Device)To\w+) cudaDevAttr\w+ cudaDeviceProp
    cudaGet(LastError|Error\w+|Device\w*|SymbolAddress) cudaPeekAtLastError cudaDeviceGetAttribute
    cudaFunc\w+ cudaOccupancy\w+ cudaEvent(Create\w*|Destroy|DisableTiming)
    cudaMalloc cudaFree cudaDeviceSynchronize cublasGetStatus\w+ cudnnGetErrorString
    cudaStreamCaptureStatus\w* cub::(\w+Iterator|DoubleBuffer|KeyValuePair|Sum|Min|Max|Equality)
    thrust::(make_\w+|raw_pointer_cast|\w+_iterator|tuple|pair|get|cuda::par(_nosync)?)
    thrust::(plus|minus|multiplies|divides|negate|less|greater|equal_to|minimum|maximum)
"""
# A bare `sort` may as well be another library's.
QUEUES_NOTHING = _any_of(_CXX, _STANDARD, _OURS, _CUDA, *STANDARD_WORDS - {"sort"})

OP_MEMBERS = ("create_output", "flags", "forward", "name")

KEEPS_TO_ITS_STREAM = _any_of(r"cuda[A-Z]\w+ cub::Device\w+::\w+ thrust::[a-z_]+")
"""All their work goes to the stream among their arguments."""

TAKES_A_HANDLE = re.compile(r"(cublas|cudnn|cufft|curand|cusparse|cusolver[A-Z][a-z])[A-Z]\w*")

DEVICE_POINTER = _any_of("thrust::device_(ptr|pointer_cast)")
"""The host reads and writes through one on the default stream, with no call to show for it."""

SPOILS_CAPTURE = _any_of(
    r"refuse_graph_capture StreamRelay cuda\w+Synchronize cudaMalloc(Host)? cudaFree(Host)? par",
    "get_op_info",  # the op that is called may
)
