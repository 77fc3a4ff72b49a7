// The orthonormal 2-D Hartley transform, fused with what comes before or after it.
#pragma once

#include <cstddef>

#include "kernels/block.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/philox.hpp"

namespace fastobs {

// Both are powers of two, from 16.
struct FourierSides {
  std::size_t rows, columns;
};

}  // namespace fastobs

// out (count, k) gets each image's coefficients at k flat frequencies.
FASTOBS_KERNEL(void hartley_pick(Team& team, BlockOf<float> block, FourierSides sides,
                                 const u32* frequencies, std::size_t k, float* out))
// out (count) gets the sum of (square·x + linear)·x, x being the coefficients less the centre.
// `form` holds three images: the centre, square and linear.
FASTOBS_KERNEL(void hartley_quadratic(Team& team, BlockOf<float> block, FourierSides sides,
                                      const float* form, double* out))
// out (count, pixels) gets the transform of normal values times the gains.
FASTOBS_KERNEL(void fill_texture(Team& team, float* out, std::size_t count, FourierSides sides,
                                 const float* gains, Draws draws))
