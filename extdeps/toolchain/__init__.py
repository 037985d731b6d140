"""Compilers, the compile cache, and loading what they make."""
