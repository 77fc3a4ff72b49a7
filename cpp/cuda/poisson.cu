#include "cuda/common.cuh"
#include "shared/poisson.hpp"

namespace fastobs {

// A thread for each pixel of each image, which becomes Poisson(dose * pixel) / dose.
__global__ void count_photons(float* images, u64 count, u32 pixels, double dose, Draws draws) {
  const u64 at = thread_number(), image = at / pixels;
  const u32 pixel = at % pixels;
  if (image >= count) return;
  u32 words[4];
  draws.words_at(image, pixel, words);
  images[at] = float(poisson_count(images[at] * dose, draws, image, pixel, words) * (1 / dose));
}

}  // namespace fastobs
