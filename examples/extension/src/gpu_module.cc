#include <Python.h>
#include <cublas_v2.h>
#include <cusparse.h>

#include <exception>

#include "problem.h"

namespace {

PyObject* residual(PyObject*, PyObject* arguments) {
    Problem problem;
    if (!read_problem(arguments, problem)) return nullptr;
    try {
        return PyFloat_FromDouble(residual_on_gpu(problem));
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
        return nullptr;
    }
}

PyObject* versions(PyObject*, PyObject*) {
    int blas = 0, sparse = 0;
    cublasGetProperty(MAJOR_VERSION, &blas);
    cusparseGetProperty(MAJOR_VERSION, &sparse);
    return Py_BuildValue("{s:i,s:i}", "cublas", blas, "cusparse", sparse);
}

PyMethodDef methods[] = {
    {"residual", residual, METH_VARARGS, "residual(row_starts, columns, values, x, b)"},
    {"versions", versions, METH_NOARGS, "The major versions of the libraries. Needs no GPU."},
    {},
};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sparse_demo.gpu", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_gpu() { return PyModuleDef_Init(&definition); }
