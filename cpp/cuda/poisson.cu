#include "cuda/common.cuh"
#include "shared/poisson.hpp"

namespace fastobs {

struct CountLane : OneLane {
  static FASTOBS_SHARED bool any(bool holds) { return holds; }
};

// A thread for each pixel of each image, which becomes Poisson(dose * pixel) / dose.
__global__ void count_photons(float* images, u64 count, u32 pixels, float dose, Draws draws) {
  const u64 at = thread_number(), image = at / pixels;
  const u32 pixel = at % pixels;
  if (image >= count) return;
  const auto draw = [&](u32 offset, u32(&words)[4]) {
    draws.words_at(image, pixel + offset, words);
  };
  images[at] = poisson_count<CountLane>(images[at] * dose, draw) / dose;
}

}  // namespace fastobs
