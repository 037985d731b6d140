#include <Python.h>

#include <algorithm>
#include <type_traits>

#include "problem.h"

namespace {

template <class T>
int read_numbers(PyObject* sequence, void* result) {
    auto& numbers = *static_cast<std::vector<T>*>(result);
    const Py_ssize_t size = PySequence_Size(sequence);
    for (Py_ssize_t at = 0; at < size; ++at) {
        PyObject* item = PySequence_GetItem(sequence, at);
        T number{};
        const bool is_read = item && PyArg_Parse(item, std::is_integral_v<T> ? "i" : "d", &number);
        Py_XDECREF(item);
        if (!is_read) return 0;
        numbers.push_back(number);
    }
    return size >= 0;
}

bool is_consistent(const Problem& problem) {
    const auto& starts = problem.row_starts;
    const auto is_column = [&](int at) { return at >= 0 && size_t(at) < problem.x.size(); };
    return starts.size() == problem.b.size() + 1 && starts.front() == 0 &&
           std::is_sorted(starts.begin(), starts.end()) &&
           size_t(starts.back()) == problem.values.size() &&
           problem.columns.size() == problem.values.size() &&
           std::all_of(problem.columns.begin(), problem.columns.end(), is_column);
}

}  // namespace

bool read_problem(PyObject* arguments, Problem& problem) {
    const auto integers = read_numbers<int>, reals = read_numbers<double>;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&", integers, &problem.row_starts, integers,
                          &problem.columns, reals, &problem.values, reals, &problem.x, reals,
                          &problem.b)) {
        return false;
    }
    if (is_consistent(problem)) return true;
    PyErr_SetString(PyExc_ValueError, "these are not a matrix in compressed rows and its vectors");
    return false;
}
