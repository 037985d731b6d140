"""Libraries for other build systems: flags, pkg-config, CMake and Python extensions."""
