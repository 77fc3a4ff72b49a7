// Kernels that make images. Each fills `count` contiguous images of `pixels` values.
#pragma once

#include <cstddef>

#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/lumps.hpp"

namespace fastobs {

// What is added to a background as it is stored.
struct Finish {
  const float* signals;  // a table of whole images, or null
  const int* choices;    // each image's row of that table
  Draws noise;
  float noise_sd;
};

}  // namespace fastobs

FASTOBS_KERNEL(void fill_words(Team& team, u32* out, std::size_t count, std::size_t words,
                               Draws draws))
// With `keep`, adds to the backgrounds that are in `out`; without, the background is zero.
FASTOBS_KERNEL(void finish_images(Team& team, float* out, std::size_t count, std::size_t pixels,
                                  bool keep, Finish finish))
FASTOBS_KERNEL(void fill_lumpy(Team& team, float* out, std::size_t count, LumpField field,
                               Draws draws, Finish finish))
