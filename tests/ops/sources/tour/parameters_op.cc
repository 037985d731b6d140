#include <sstream>
#include "common.h"
#include "op.h"
#include "var.h"
#include "executor.h"
#include "ops/op_register.h"
#include "utils/log.h"
#include "parameters_op.h"

using namespace std;

namespace jittor {

template <class... Parts>
static string words_of(const Parts&... parts) {
    ostringstream stream;
    ((stream << parts << ' '), ...);
    return stream.str();
}

#define ANSWER(...) text = words_of(__VA_ARGS__), y = create_output(text.size(), ns_uint8)
#define RUN(Name) void Name::run() { text.copy(y->ptr<char>(), y->num); }
RUN(ScalarsOp) RUN(ListsOp) RUN(PickOp) RUN(DescribeOp)

ScalarsOp::ScalarsOp(int8 tiny, uint16 small, int plain, int64 wide, uint64 huge, uint natural,
                     index_t index, bool flag, float single, double real, const string& words,
                     NanoVector shape, NanoString dtype) {
    ANSWER(int(tiny), small, plain, wide, huge, natural, index, flag, single, real, words, shape, dtype);
}

template <class Items>
static string joined(const Items& items) {
    string all;
    for (auto& item : items) all += words_of(item);
    return "(" + all.substr(0, all.size() - 1) + ")";
}

ListsOp::ListsOp(vector<Var*>&& arrays, const vector<int>& numbers, vector<string> words,
                 vector<NanoVector> shapes, vector<NanoString> dtypes, vector<double> reals,
                 optional<Var*> bias, optional<int> limit, optional<vector<int64>> axes) {
    vector<int64> counts;
    for (Var* array : vector<Var*>(move(arrays))) counts.push_back(array->num);
    ANSWER(joined(counts), joined(numbers), joined(words), joined(shapes), joined(dtypes),
           joined(reals), bias ? (*bias)->num : -1, limit.value_or(-1), axes ? joined(*axes) : "none");
}

PickOp::PickOp(Var* x) { ANSWER("array", x->shape); }
PickOp::PickOp(int64 count) { ANSWER("integer", count); }
PickOp::PickOp(double real) { ANSWER("real", real); }
PickOp::PickOp(NanoVector shape, NanoString dtype) { ANSWER("shape", shape, dtype); }

DescribeOp::DescribeOp(Var* x, NanoString other) {
    ANSWER(x->shape, x->num, x->size, x->dtype(), x->ns.to_cstring(), x->dsize(), x->is_float(),
           x->ns.is_int(), other.dsize(), dtype_infer(x->ns, other));
}

ValuesOp::ValuesOp() {
    NanoVector none = nullptr, one = 4, two(4, 5), braced = {4, 5}, copied = vector<int>{4, 5};
    ASSERT(none.size() == 0 && one.size() == 1 && one[0] == 4);
    ASSERT(two == braced && braced == copied && one != two);
    one.push_back(5);
    ASSERTop(one, ==, two);
    int64 product = 1;
    for (auto extent : two) product *= extent;
    ASSERTop(product, ==, 20);
    ASSERT(NanoString("float") == ns_float32 && NanoString("double") == ns_float64);
    ASSERT(NanoString("int") == ns_int32 && ns_int32 != ns_uint32 && ns_int64 == "int64");
    ASSERT(NanoString("maximum") == ns_maximum && !ns_maximum.is_float());
    static_assert(sizeof(int8) + sizeof(int16) + sizeof(int32) + sizeof(int64) == 15);
    static_assert(sizeof(uint8) + sizeof(uint16) + sizeof(uint32) + sizeof(uint64) == 15);
    static_assert(sizeof(float32) == 4 && sizeof(float64) == 8 && sizeof(index_t) == 8);
    unordered_map<string, float> roots = {{"four", sqrt(4.0f)}};
    ASSERTop(roots["four"], ==, std::abs(-2.0f));
}

}
