// What every convolution op knows before it calls its library: checks, shapes and gradients.
//
// A convolution ties three tensors together: images x, weights w and responses y. Each op takes
// two of them and gives the third.
#pragma once
#include "ops/op_register.h"

namespace extdeps {

enum class ConvRole { x, w, y };

// The spatial extents of a tensor to compute.
using ConvSize = int[3];

// The arguments that end a convolution op's signature, in their order.
struct ConvOptions {
    using Format = const jittor::NanoString&;

    ConvOptions(int strideh, int stridew, int paddingh, int paddingw, int dilationh, int dilationw,
                int groups, Format xformat, Format wformat, Format yformat)
        : spatial_rank(2),
          stride{strideh, stridew},
          padding{paddingh, paddingw},
          dilation{dilationh, dilationw},
          groups(groups),
          formats{xformat, wformat, yformat} {}
    ConvOptions(int strided, int strideh, int stridew, int paddingd, int paddingh, int paddingw,
                int dilationd, int dilationh, int dilationw, int groups, Format xformat)
        : spatial_rank(3),
          stride{strided, strideh, stridew},
          padding{paddingd, paddingh, paddingw},
          dilation{dilationd, dilationh, dilationw},
          groups(groups),
          formats{xformat, "oidhw", xformat} {}

    int spatial_rank, stride[3], padding[3], dilation[3], groups;
    jittor::NanoString formats[3];  // by role; an empty one for y follows x's
};

// Axes are (N, C, spatial...) for x and y, and (O, C / groups, spatial...) for w, in any format.
struct ConvTensor {
    static constexpr int max_rank = 5;

    jittor::int64 extent[max_rank];
    int axis_at[max_rank];  // the axes in memory order
    int rank;

    jittor::NanoVector shape() const {
        jittor::NanoVector in_memory_order;
        for (int place = 0; place < rank; place++)
            in_memory_order.push_back(extent[axis_at[place]]);
        return in_memory_order;
    }
    // In elements.
    jittor::int64 stride(int axis) const {
        jittor::int64 step = 1;
        for (int place = rank - 1; axis_at[place] != axis; place--) step *= extent[axis_at[place]];
        return step;
    }
};

// It has no padding, so it can be the key of a PlanCache.
struct ConvGeometry {
    jittor::int64 spatial_rank, groups;
    jittor::int64 stride[3], padding[3], dilation[3];
    ConvTensor x, w, y;

    const ConvTensor& tensor(ConvRole role) const {
        return role == ConvRole::x ? x : role == ConvRole::w ? w : y;
    }
};

// The names of a library's three ops.
struct ConvOpNames {
    const char *forward, *backward_x, *backward_w;
};

// One call of a convolution op. Making one checks all but the dtype that the inputs share.
class Convolution {
public:
    // The tensor to compute is null. `size` is its spatial size, and is empty for y.
    Convolution(jittor::Var* x, jittor::Var* w, jittor::Var* y, const ConvSize& size,
                const ConvOptions& options)
        : result(!x   ? ConvRole::x
                 : !w ? ConvRole::w
                      : ConvRole::y),
          x(x),
          w(w),
          y(y),
          options_(options) {
        read_options();
        read_formats();
        read_inputs();
        if (result != ConvRole::y) read_size(size);
        match_channels();
        match_sizes();
    }

    // Makes the tensor to compute the output of `op`.
    void create_output(jittor::Op& op) {
        jittor::Var*& output = result == ConvRole::x ? x : result == ConvRole::w ? w : y;
        output = op.create_output(geometry.tensor(result).shape(), first_input()->dtype());
        gradient_ignores_outputs();
        declare_pure();
    }

    jittor::Var* output() const { return var(result); }
    jittor::Var* first_input() const { return result == ConvRole::x ? w : x; }

    // Then the output is empty or all zeros, and vendors' libraries should not be asked.
    bool has_empty_tensor() const { return x->num == 0 || w->num == 0 || y->num == 0; }

    // A piece of a message. One type for both kinds keeps refusals quick to compile.
    struct Words {
        Words(const char* text) : text(text) {}
        Words(jittor::int64 number) : number(number) {}
        const char* text = nullptr;
        jittor::int64 number = 0;
    };

    // Fails the call, adding the inputs' shapes and formats to the reason.
    [[noreturn]] __attribute__((cold, noinline)) void refuse(
        std::initializer_list<Words> reason) const {
        Text text;
        for (const Words& words : reason) words.text ? text << words.text : text << words.number;
        const char* separator = "; ";
        for (ConvRole role : {ConvRole::x, ConvRole::w, ConvRole::y}) {
            if (role == result) continue;
            text << separator << letter(role) << " has the shape " << var(role)->shape << " ("
                 << format(role) << ")";
            separator = " and ";
        }
        fail(EXTDEPS_INVALID_ARGUMENT, text.c_str());
    }

    // The sum of y * conv(x, w) is linear in each tensor, and each op is its derivative by one
    // of them. So an input's gradient is the op that gives it, with dout in the output's place.
    // Ops of 2 dimensions end with three formats, and ops of 3 with xformat alone; then come
    // `last`.
    template <int SpatialRank, class... Last>
    jittor::VarPtr gradient(const ConvOpNames& ops, jittor::Var* dout, int input_index,
                            Last... last) const {
        auto make = [&](const char* name, auto... first) {
            return OpConstructor<const char*, jittor::VarPtr, decltype(first)..., Last...>{name}(
                first..., last...);
        };
        jittor::Var* images = result == ConvRole::x ? dout : x;
        jittor::Var* weights = result == ConvRole::w ? dout : w;
        jittor::Var* responses = result == ConvRole::y ? dout : y;
        if (input_index == 0 && result != ConvRole::x) {
            return call_backward<SpatialRank>(make, ops.backward_x, weights, responses, geometry.x);
        }
        if (input_index == 1 && result != ConvRole::y) {
            return call<SpatialRank>(make, ops.forward, images, weights);
        }
        return call_backward<SpatialRank>(make, ops.backward_w, images, responses, geometry.w);
    }

    const ConvRole result;
    jittor::Var *x, *w, *y;
    ConvGeometry geometry = {};

private:
    static const char* letter(ConvRole role) {
        return role == ConvRole::x ? "x" : role == ConvRole::w ? "w" : "y";
    }
    const char* axis_letter(int dimension) const { return pick(dimension, "d", "h", "w"); }
    const char* dimension_name(int dimension) const {
        return pick(dimension, "depth", "height", "width");
    }
    const char* pick(int dimension, const char* depth, const char* height,
                     const char* width) const {
        int from_end = geometry.spatial_rank - dimension;
        return from_end == 3 ? depth : from_end == 2 ? height : width;
    }

    jittor::Var* var(ConvRole role) const {
        return role == ConvRole::x ? x : role == ConvRole::w ? w : y;
    }
    ConvTensor& tensor(ConvRole role) { return const_cast<ConvTensor&>(geometry.tensor(role)); }
    const char* format(ConvRole role) const {
        const char* given = options_.formats[static_cast<int>(role)].to_cstring();
        return role == ConvRole::y && !*given ? options_.formats[0].to_cstring() : given;
    }

    void read_options() {
        geometry.spatial_rank = options_.spatial_rank;
        read_option("stride", options_.stride, 1, geometry.stride);
        read_option("padding", options_.padding, 0, geometry.padding);
        read_option("dilation", options_.dilation, 1, geometry.dilation);
        geometry.groups = options_.groups;
        if (geometry.groups < 1) refuse({"groups must be at least 1, not ", geometry.groups});
    }

    void read_option(const char* name, const int* given, int least, jittor::int64* values) const {
        for (int dimension = 0; dimension < geometry.spatial_rank; dimension++) {
            values[dimension] = given[dimension];
            if (given[dimension] >= least) continue;
            refuse({name, axis_letter(dimension), " must be at least ", least, ", not ",
                    given[dimension]});
        }
    }

    void read_formats() {
        bool is_flat = geometry.spatial_rank == 2;
        const char* numbered = is_flat ? "abcd" : "abcde";
        const char* images = is_flat ? "nchw" : "ncdhw";
        const char* weights = is_flat ? "oihw" : "oidhw";
        for (ConvRole role : {ConvRole::x, ConvRole::w, ConvRole::y}) {
            const char* given = format(role);
            const char* axes = role == ConvRole::w            ? weights
                               : __builtin_strchr(given, 'n') ? images
                                                              : numbered;
            if (read_format(given, axes, tensor(role))) continue;
            refuse({letter(role), "format must be a permutation of ", axes, ", not '", given, "'"});
        }
    }

    static bool read_format(const char* format, const char* axes, ConvTensor& tensor) {
        unsigned seen = 0;
        for (tensor.rank = 0; axes[tensor.rank]; tensor.rank++) {
            const char* axis = *format ? __builtin_strchr(axes, *format++) : nullptr;
            if (!axis) return false;
            tensor.axis_at[tensor.rank] = axis - axes;
            seen |= 1u << (axis - axes);
        }
        return !*format && seen + 1 == 1u << tensor.rank;
    }

    void read_inputs() {
        for (ConvRole role : {ConvRole::x, ConvRole::w, ConvRole::y}) {
            if (role == result) continue;
            const jittor::Var& input = *var(role);
            ConvTensor& axes = tensor(role);
            if (input.shape.size() != axes.rank) {
                refuse({letter(role), " must have ", axes.rank, " dimensions"});
            }
            if (input.ns != first_input()->ns) {
                refuse({letter(role), " must have the other input's dtype, ",
                        first_input()->ns.to_cstring(), ", not ", input.ns.to_cstring()});
            }
            const jittor::int64* extent = input.shape.begin();
            for (int place = 0; place < axes.rank; place++) {
                axes.extent[axes.axis_at[place]] = extent[place];
            }
        }
    }

    void read_size(const ConvSize& size) {
        bool is_kernel = result == ConvRole::w;
        for (int dimension = 0; dimension < geometry.spatial_rank; dimension++) {
            tensor(result).extent[2 + dimension] = size[dimension];
            if (size[dimension] >= is_kernel) continue;
            refuse({is_kernel ? pick(dimension, "kd", "kh", "kw") : dimension_name(dimension),
                    " must be at least ", is_kernel, ", not ", size[dimension]});
        }
    }

    void match_channels() {
        jittor::int64 *xs = geometry.x.extent, *ws = geometry.w.extent, *ys = geometry.y.extent;
        jittor::int64 groups = geometry.groups;
        if (result == ConvRole::x) {
            xs[0] = ys[0];
            if (__builtin_mul_overflow(ws[1], groups, &xs[1])) {
                refuse({"groups=", groups, " gives x too many channels"});
            }
        } else if (result == ConvRole::w) {
            ws[0] = ys[1];
            ws[1] = xs[1] / groups;
        } else {
            ys[0] = xs[0];
            ys[1] = ws[0];
        }
        if (xs[1] % groups) refuse({"groups=", groups, " must divide x's channels, ", xs[1]});
        if (ws[0] % groups)
            refuse({"groups=", groups, " must divide the output channels, ", ws[0]});
        if (xs[1] / groups != ws[1]) {
            refuse({"w's input channels must be x's channels / groups, ", xs[1] / groups});
        }
        if (ys[0] != xs[0]) refuse({"y must have x's batch size, ", xs[0]});
        if (ys[1] != ws[0]) refuse({"y's channels must be w's output channels, ", ws[0]});
    }

    void match_sizes() {
        for (int dimension = 0; dimension < geometry.spatial_rank; dimension++) {
            const char* name = dimension_name(dimension);
            jittor::int64 size = geometry.x.extent[2 + dimension];
            jittor::int64 kernel = geometry.w.extent[2 + dimension];
            jittor::int64 dilation = geometry.dilation[dimension];
            jittor::int64 padded = size + 2 * geometry.padding[dimension];
            if (kernel < 1) refuse({"w's kernel ", name, " must be at least 1"});
            // By division, since the kernel's span may overflow.
            if (padded < 1 || kernel - 1 > (padded - 1) / dilation) {
                refuse({"w's kernel, of ", name, " ", kernel, " with dilation ", dilation,
                        ", is larger than x's padded ", name, ", ", padded});
            }
            jittor::int64 steps =
                (padded - dilation * (kernel - 1) - 1) / geometry.stride[dimension];
            jittor::int64& given = geometry.y.extent[2 + dimension];
            if (result == ConvRole::y) given = steps + 1;
            if (given == steps + 1) continue;
            refuse({"y's ", name, " must be ", steps + 1, " for an image of ", name, " ", size,
                    " and a kernel of ", kernel});
        }
    }

    template <int SpatialRank, class Make>
    jittor::VarPtr call_backward(Make make, const char* name, jittor::Var* first,
                                 jittor::Var* second, const ConvTensor& wanted) const {
        const jittor::int64* size = wanted.extent + 2;
        if constexpr (SpatialRank == 2) {
            return call<2>(make, name, first, second, size[0], size[1]);
        } else {
            return call<3>(make, name, first, second, size[0], size[1], size[2]);
        }
    }

    template <int SpatialRank, class Make, class... Leading>
    jittor::VarPtr call(Make make, const char* name, Leading... leading) const {
        const jittor::int64 *s = geometry.stride, *p = geometry.padding, *d = geometry.dilation;
        if constexpr (SpatialRank == 2) {
            return make(name, leading..., s[0], s[1], p[0], p[1], d[0], d[1], geometry.groups,
                        format(ConvRole::x), format(ConvRole::w), format(ConvRole::y));
        } else {
            return make(name, leading..., s[0], s[1], s[2], p[0], p[1], p[2], d[0], d[1], d[2],
                        geometry.groups, format(ConvRole::x));
        }
    }

    ConvOptions options_;
};

}  // namespace extdeps
