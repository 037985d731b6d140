#pragma once

#include <vector>

// A matrix A in compressed rows, with the vectors of A x - b.
struct Problem {
    std::vector<int> row_starts, columns;
    std::vector<double> values, x, b;

    int rows() const { return static_cast<int>(b.size()); }
};

// Reads (row_starts, columns, values, x, b), or sets a Python exception and returns false.
bool read_problem(struct _object* arguments, Problem& problem);

// Throws std::runtime_error, also if there is no GPU.
double residual_on_gpu(const Problem& problem);
