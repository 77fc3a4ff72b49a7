#pragma once

#include <cstddef>

#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/philox.hpp"

// Replaces each pixel by Poisson(dose * pixel) / dose.
FASTOBS_KERNEL(void count_photons(Team& team, float* images, std::size_t count, std::size_t pixels,
                                  float dose, Draws draws))
