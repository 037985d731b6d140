"""Several libraries as one conventional prefix, with .pc and CMake files."""
