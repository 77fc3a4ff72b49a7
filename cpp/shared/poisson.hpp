// Poisson counts: inversion for small means, and Hörmann's transformed rejection (PTRS, 1993).
#pragma once

#include "shared/philox.hpp"

#ifdef __CUDACC__
#define FASTOBS_MATH(name) name
#else
#define FASTOBS_MATH(name) __builtin_##name
#endif

namespace fastobs {

// A pixel's first counter is its own index. Those for further tries lie above every pixel's.
constexpr u32 kTryShift = 27;

FASTOBS_SHARED double open_unit(u32 word) { return (word + 0.5) * 0x1p-32; }

// The logarithm of the probability of `count`, in a form that keeps its digits for a large mean.
FASTOBS_SHARED double log_poisson(double count, double mean) {
  if (count < 6) {
    double term = 1;
    for (int i = 1; i <= count; ++i) term *= mean / i;
    return FASTOBS_MATH(log)(term) - mean;
  }
  const double stirling = (1.0 / 12 - 1.0 / 360 / (count * count)) / count;
  return count - mean - count * FASTOBS_MATH(log1p)((count - mean) / mean) -
         0.5 * FASTOBS_MATH(log)(6.283185307179586 * count) - stirling;
}

// `words` are those of the pixel's first counter.
FASTOBS_SHARED double poisson_count(double mean, const Draws& draws, u64 image, u32 pixel,
                                    u32 (&words)[4]) {
  if (!(mean >= 10)) {
    double left = open_unit(words[0]), term = FASTOBS_MATH(exp)(-mean);
    int count = 0;
    while (left > term && count < 64) {
      left -= term;
      term *= mean / ++count;
    }
    return count;
  }
  const double b = 0.931 + 2.53 * FASTOBS_MATH(sqrt)(mean), a = -0.059 + 0.02483 * b;
  for (u32 attempt = 0; attempt < 64; ++attempt) {
    if (attempt > 0 && attempt % 2 == 0) {
      draws.words_at(image, pixel + (attempt / 2 << kTryShift), words);
    }
    const double u = open_unit(attempt % 2 ? words[2] : words[0]) - 0.5;
    const double v = open_unit(attempt % 2 ? words[3] : words[1]);
    const double edge = 0.5 - FASTOBS_MATH(fabs)(u);
    const double count = FASTOBS_MATH(floor)((2 * a / edge + b) * u + mean + 0.43);
    if (edge >= 0.07 && (0.9277 - v) * (b - 2) >= 3.6224) return count;
    if (count < 0 || (edge < 0.013 && v > edge)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (FASTOBS_MATH(log)(height) <= log_poisson(count, mean)) return count;
  }
  return FASTOBS_MATH(floor)(mean);  // once in 10^38 pixels
}

}  // namespace fastobs
