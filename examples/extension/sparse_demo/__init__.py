"""The norm of A x - b for a sparse matrix A, in `sparse_demo.cpu` and `sparse_demo.gpu`."""
