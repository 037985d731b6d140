/* The C interface of an op library. C99; it needs neither Python nor a C++ compiler.
 *
 * A call goes: create, read the outputs' sizes, bind buffers, run (any number of times), read
 * the final shapes, destroy. Any thread may use a library, but one call belongs to one thread
 * at a time. No function throws, and none keeps a pointer unless its comment says so. */
#ifndef EXTDEPS_OP_ABI_H
#define EXTDEPS_OP_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EXTDEPS_ABI_VERSION 1
#define EXTDEPS_MAX_RANK 10

typedef int32_t ExtdepsStatus;
enum {
    EXTDEPS_OK = 0,
    EXTDEPS_INVALID_ARGUMENT = 1, /* also a null handle, a bad index, a refused shape or dtype */
    EXTDEPS_NOT_FOUND = 2,        /* no op, argument or output has that name */
    EXTDEPS_BAD_BUFFER = 3,       /* unbound, too small or misaligned */
    EXTDEPS_KERNEL_NOT_COMPILED = 4,
    EXTDEPS_OP_FAILED = 5,
    EXTDEPS_DEVICE_ERROR = 6,
    EXTDEPS_OUT_OF_MEMORY = 7,
    EXTDEPS_UNSUPPORTED_ABI = 8
};

/* Devices, dtypes and tensors have the layout and the codes of DLPack's. */
enum { EXTDEPS_CPU = 1, EXTDEPS_CUDA = 2 };

typedef struct ExtdepsDevice {
    int32_t type;
    int32_t id;
} ExtdepsDevice;

enum {
    EXTDEPS_DTYPE_INT = 0,
    EXTDEPS_DTYPE_UINT = 1,
    EXTDEPS_DTYPE_FLOAT = 2,
    EXTDEPS_DTYPE_BFLOAT = 4,
    EXTDEPS_DTYPE_COMPLEX = 5,
    EXTDEPS_DTYPE_BOOL = 6
};

typedef struct ExtdepsDtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes; /* always 1 */
} ExtdepsDtype;

typedef struct ExtdepsTensor {
    void* data; /* create does not use it: buffers are bound afterwards, with their sizes */
    ExtdepsDevice device;
    int32_t rank;
    ExtdepsDtype dtype;
    const int64_t* shape;
    const int64_t* strides; /* NULL, or those of a dense row-major array */
    uint64_t byte_offset;
} ExtdepsTensor;

enum {
    EXTDEPS_VALUE_DEFAULT = 0, /* the argument's own default */
    EXTDEPS_VALUE_NONE = 1,    /* an empty optional */
    EXTDEPS_VALUE_TENSOR = 2,  /* as.tensor */
    EXTDEPS_VALUE_INT = 3,     /* as.integer */
    EXTDEPS_VALUE_UINT = 4,    /* as.natural: for integers past INT64_MAX */
    EXTDEPS_VALUE_BOOL = 5,    /* as.integer */
    EXTDEPS_VALUE_FLOAT = 6,   /* as.real */
    EXTDEPS_VALUE_STRING = 7,  /* as.text, UTF-8 and ending in NUL */
    EXTDEPS_VALUE_WORD = 8,    /* as.text: a dtype's name, or a short word */
    EXTDEPS_VALUE_SHAPE = 9,   /* as.extents, `count` of them */
    EXTDEPS_VALUE_LIST = 10    /* as.items, `count` of them */
};

typedef struct ExtdepsValue {
    int32_t kind;
    int32_t count;
    union {
        const ExtdepsTensor* tensor;
        int64_t integer;
        uint64_t natural;
        double real;
        const char* text;
        const int64_t* extents;
        const struct ExtdepsValue* items;
    } as;
} ExtdepsValue;

/* This and ExtdepsOpInfo belong to the library, and last as long as it is loaded. */
typedef struct ExtdepsArgumentInfo {
    const char* name;
    const char* type;          /* as the op's header declares it */
    const char* default_value; /* C++ text, or NULL if the argument is required */
    int32_t kind;              /* an EXTDEPS_VALUE_ kind; of a list, that of its elements */
    int32_t list_depth;
    int32_t optional;
} ExtdepsArgumentInfo;

typedef struct ExtdepsOpInfo {
    size_t size;
    const char* name; /* overloads share it, and have neighbouring indices */
    const char* signature;
    const char* doc;
    const ExtdepsArgumentInfo* arguments;
    int32_t argument_count;
    int32_t multiple_outputs; /* whether even one output is returned as a tuple */
} ExtdepsOpInfo;

typedef struct ExtdepsCall ExtdepsCall;

/* What a call may do besides writing its outputs. */
enum {
    EXTDEPS_MAY_KEEP_STATE = 1, /* so two runs on the same inputs may differ */
    EXTDEPS_MAY_WRITE_INPUTS = 2,
    EXTDEPS_REFUSES_CAPTURE = 4 /* in a CUDA graph */
};

/* This and ExtdepsBufferInfo belong to the call, and last until its next run or its end. */
typedef struct ExtdepsCallInfo {
    size_t size;
    const ExtdepsOpInfo* op;
    const char* key;      /* NULL for an op that has no kernels to specialise */
    ExtdepsDevice device; /* where it runs, and where its buffers must be */
    int32_t input_count;  /* the tensors among its arguments, in their order */
    int32_t output_count;
    int32_t gradient_reads_outputs;
    int32_t effects; /* complete after load_kernel; there if the table has watch_inputs */
} ExtdepsCallInfo;

typedef struct ExtdepsBufferInfo {
    size_t size;
    const char* name; /* an input has its argument's name; outputs are out0, out1, ... */
    ExtdepsTensor tensor;
    size_t bytes;
    int32_t forwarded_input; /* -1; else this output is that input, and needs no buffer */
    int32_t has_capacity;    /* whether this output's length is known only after a run */
    int32_t is_shapeless;    /* whether the op gave this output no shape, and never uses it */
    int32_t was_written;     /* whether the latest run was seen to change this input */
} ExtdepsBufferInfo;

typedef void (*ExtdepsKernel)(void* op);

/* What the host lends to a call. Any function may be NULL. */
typedef struct ExtdepsHost {
    size_t size; /* sizeof(ExtdepsHost) */
    void* context;
    /* Scratch memory for use on `stream`, aligned to 64 bytes (256 on a GPU), or NULL if there
     * is none. Without these two, host memory comes from the C library and a GPU has none. */
    void* (*allocate)(void* context, size_t bytes, ExtdepsDevice device, void* stream);
    void (*release)(void* context, void* memory, ExtdepsDevice device, void* stream);
    /* Levels are Python's: 40 error, 30 warning, 20 info, 10 and below verbose. From a thread
     * that the op started, `context` is NULL. Without it, 30 and above go to standard error. */
    void (*log)(void* context, int32_t level, const char* text);
    /* The kernel for the call's key, or NULL; it is asked once for each key, and must stay
     * loaded. Without it, the library looks among the kernels built into its store. */
    ExtdepsKernel (*find_kernel)(void* context, const ExtdepsCall* call);
} ExtdepsHost;

/* Is told of one call that a grad() makes. `arrays` has a number for each of that call's inputs.
 * Nothing that it is given outlasts it. */
typedef void (*ExtdepsVisit)(void* context, int32_t op, const ExtdepsValue* arguments,
                             int32_t count, const int32_t* arrays, const ExtdepsCallInfo* call);

/* Copies from the GPU and waits for it. Returns 0 if it cannot, as during a graph's capture. */
typedef int32_t (*ExtdepsReadGpu)(void* context, void* target, const void* source, size_t bytes,
                                  void* stream);

typedef struct ExtdepsApi {
    size_t size;
    uint32_t abi_version;
    int32_t op_count;

    /* Why this thread's latest step failed. The text lasts until its next failure. */
    const char* (*last_error)(void);

    ExtdepsStatus (*op_info)(int32_t op, const ExtdepsOpInfo** info);
    ExtdepsStatus (*find_op)(const char* name, int32_t* op); /* the first overload */
    ExtdepsStatus (*find_argument)(int32_t op, const char* name, int32_t* argument);

    /* Runs the constructor and infer_shape. Arguments past `count` take their defaults. The op
     * runs on `device`, except that one which has only CUDA code turns the CPU into GPU 0.
     * `host` may be NULL; it is copied, and its context must outlive the call. */
    ExtdepsStatus (*create)(int32_t op, const ExtdepsValue* arguments, int32_t count,
                            ExtdepsDevice device, const ExtdepsHost* host, ExtdepsCall** call);
    ExtdepsStatus (*destroy)(ExtdepsCall* call);

    ExtdepsStatus (*call_info)(const ExtdepsCall* call, const ExtdepsCallInfo** info);
    ExtdepsStatus (*input)(const ExtdepsCall* call, int32_t input, const ExtdepsBufferInfo** info);
    /* Before a run, the room that the output needs; after one, what it holds. */
    ExtdepsStatus (*output)(const ExtdepsCall* call, int32_t output,
                            const ExtdepsBufferInfo** info);
    ExtdepsStatus (*find_input)(const ExtdepsCall* call, const char* name, int32_t* input);
    ExtdepsStatus (*find_output)(const ExtdepsCall* call, const char* name, int32_t* output);

    /* The call keeps these pointers, and the host keeps owning the memory. Buffers are dense and
     * row-major, and an output overlaps no other buffer. */
    ExtdepsStatus (*bind_input)(ExtdepsCall* call, int32_t input, const void* data, size_t bytes);
    ExtdepsStatus (*bind_output)(ExtdepsCall* call, int32_t output, void* data, size_t bytes);

    /* `stream` is a cudaStream_t of the call's device, which must be the current one; work may
     * still be queued on it afterwards. On the CPU it is NULL. */
    ExtdepsStatus (*run)(ExtdepsCall* call, void* stream);

    /* After a run: the gradient of `input`, given that of `output` in a buffer of that output's
     * size. `*result` is NULL if the input gets none. Its data is scratch memory, or one of the
     * buffers given, and lasts until the next gradient, run or destroy. */
    ExtdepsStatus (*gradient)(ExtdepsCall* call, int32_t output, const void* output_gradient,
                              size_t bytes, int32_t input, void* stream,
                              const ExtdepsBufferInfo** result);

    /* The table of the first release ends here: check `size` before using what follows. */

    /* Before a run, moves a call on a GPU to another GPU. */
    ExtdepsStatus (*choose_gpu)(ExtdepsCall* call, int32_t id);

    /* Finds the call's kernel now, which the first run would do otherwise. */
    ExtdepsStatus (*load_kernel)(ExtdepsCall* call);

    /* Takes the place of a run before `gradient`, when another call made the outputs. Bind the
     * inputs before it, and those outputs after it. If the gradient reads the outputs or one has
     * a capacity, this runs the op into scratch memory, since grad() may use what a run found. */
    ExtdepsStatus (*prepare_gradient)(ExtdepsCall* call, void* stream);

    /* Lists the calls that `gradient` would make, and runs none. It needs no buffers, and unbinds
     * any. Arrays are numbered from 0: the inputs, the output's gradient, the outputs, and then
     * the outputs of each call in turn. `*result` is the gradient's number, or -1 for none. It
     * fails if grad() touches an array's elements, or an output has a capacity. */
    ExtdepsStatus (*trace_gradient)(ExtdepsCall* call, int32_t output, int32_t input,
                                    ExtdepsVisit visit, void* context, int32_t* result);

    /* Makes the call's runs set its inputs' `was_written`, by reading them before and after. On a
     * GPU that takes `read`, which gets the host's context; a kernel's first run is watched
     * there, and stands for its later ones. */
    ExtdepsStatus (*watch_inputs)(ExtdepsCall* call, ExtdepsReadGpu read);

    /* Fails if the calls that `trace_gradient` lists might depend on a run. It runs a second op,
     * made from the same `arguments`, on this call's bound inputs, and then unbinds those. */
    ExtdepsStatus (*check_gradient_trace)(ExtdepsCall* call, const ExtdepsValue* arguments,
                                          int32_t count, int32_t output, int32_t input,
                                          void* stream);
} ExtdepsApi;

/* The one entry point. Pass EXTDEPS_ABI_VERSION; the table lasts as long as the library. */
ExtdepsStatus extdeps_get_api(uint32_t abi_version, const ExtdepsApi** api);
typedef ExtdepsStatus (*ExtdepsGetApi)(uint32_t abi_version, const ExtdepsApi** api);

#ifdef __cplusplus
}
#endif
#endif
