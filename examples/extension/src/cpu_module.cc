#include <Python.h>
#include <oneapi/tbb/parallel_for.h>

#include <cmath>

#include "problem.h"

namespace {

PyObject* residual(PyObject*, PyObject* arguments) {
    Problem problem;
    if (!read_problem(arguments, problem)) return nullptr;
    std::vector<double> gaps(problem.rows());
    tbb::parallel_for(0, problem.rows(), [&](int row) {
        gaps[row] = -problem.b[row];
        for (int at = problem.row_starts[row]; at < problem.row_starts[row + 1]; ++at) {
            gaps[row] += problem.values[at] * problem.x[problem.columns[at]];
        }
    });
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int row = 0; row < problem.rows(); ++row) sum += gaps[row] * gaps[row];
    return PyFloat_FromDouble(std::sqrt(sum));
}

PyMethodDef methods[] = {
    {"residual", residual, METH_VARARGS, "residual(row_starts, columns, values, x, b)"},
    {},
};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sparse_demo.cpu", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_cpu() { return PyModuleDef_Init(&definition); }
