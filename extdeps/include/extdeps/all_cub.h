// As all_thrust.h, for CUB.
#pragma once
#ifndef EXTDEPS_LIGHT
#include <cub/cub.cuh>
#endif
