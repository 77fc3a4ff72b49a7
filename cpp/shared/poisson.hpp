// Poisson counts: inversion for small means, and Hörmann's transformed rejection (PTRS, 1993).
// `Lanes` also has any(condition), which says whether it holds in some lane.
#pragma once

#include "shared/elementary.hpp"
#include "shared/philox.hpp"

namespace fastobs {

// A pixel's first counter is its own index. Those for further tries lie above every pixel's.
constexpr u32 kTryShift = 27, kCountersOfPixel = 32;
constexpr float kLeastForRejection = 10;

template <class Float>
FASTOBS_SHARED Float magnitude(Float x) {
  return x < 0.0f ? -x : x;
}

// The nearest whole number. Past 2^22 it is x itself, which is within rounding of that.
template <class Float>
FASTOBS_SHARED Float nearest_whole(Float x) {
  constexpr float kRounder = 0x1.8p23f;
  return magnitude(x) < 0x1p22f ? (x + kRounder) - kRounder : x;
}

template <class Lanes>
FASTOBS_SHARED typename Lanes::Float count_by_inversion(typename Lanes::Float mean,
                                                        typename Lanes::Word word) {
  using Float = typename Lanes::Float;
  Float term = exp_minus<Lanes>(mean), left = uniform<Lanes>(word) - term, count{};
  for (float next = 1; Lanes::any(left > 0.0f); ++next) {
    term *= mean * (1 / next);
    left = term > 1e-8f ? left : Float{};  // rounding must not carry a count far into the tail
    count = left > 0.0f ? Float{} + next : count;
    left -= term;
  }
  return count;
}

// One try: the count, or -1 if it is rejected.
template <class Lanes>
FASTOBS_SHARED typename Lanes::Float count_by_rejection(typename Lanes::Float mean,
                                                        typename Lanes::Word first,
                                                        typename Lanes::Word second) {
  using Float = typename Lanes::Float;
  const Float b = 0.931f + 2.53f * Lanes::square_root(mean), a = -0.059f + 0.02483f * b;
  const Float u = uniform<Lanes>(first) - 0.5f, steep = 1.0f / (0.5f - magnitude(u));
  // The count is found as a step from the mean, to keep its digits when the mean is large.
  const Float whole = nearest_whole(mean), fraction = mean - whole;
  const Float step = nearest_whole((2.0f * a * steep + b) * u + (fraction - 0.07f));
  const Float count = whole + step, excess = step - fraction;
  const Float k = count > 1.0f ? count : Float{} + 1.0f, per_k = 1.0f / k;

  // -log of its probability is deviance + Stirling's correction + log sqrt(2πk) (Loader, 2000).
  const Float v = excess / (k + mean), square = v * v;
  const Float series =
      excess * v + k * v * square * polynomial(square, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  const Float direct = 0.5f * k * minus_two_log<Lanes>(mean * per_k) - excess;
  const Float stirling = per_k * polynomial(per_k * per_k, 1.0f / 12, -1.0f / 360, 1.0f / 1260);
  const Float surprise = count > 0.0f ? (square < 0.04f ? series : direct) + stirling : mean;
  const Float root = count > 0.0f ? Lanes::square_root(6.28318531f * k) : Float{} + 1.0f;

  const Float hat = (1.1239f * (b - 3.4f) + 1.1328f) / ((b - 3.4f) * (a * steep * steep + b));
  const Float limit = 0.5f * minus_two_log<Lanes>(uniform<Lanes>(second) * hat * root);
  return ((count >= 0.0f) & (surprise <= limit)) ? count : Float{} - 1.0f;
}

// draw(offset, words) gives the words of the counters that lie `offset` above the pixels' own.
template <class Lanes, class Draw>
FASTOBS_SHARED typename Lanes::Float poisson_count(typename Lanes::Float mean, Draw draw) {
  using Float = typename Lanes::Float;
  typename Lanes::Word words[4];
  draw(0u, words);
  const auto small = mean < kLeastForRejection;
  const Float counted =
      count_by_inversion<Lanes>((small & (mean > 0.0f)) ? mean : Float{}, words[0]);
  const Float large = small ? Float{} + kLeastForRejection : mean;
  Float count = small ? counted : Float{} - 1.0f;
  for (u32 tries = 0; tries < 2 * kCountersOfPixel && Lanes::any(count < 0.0f); ++tries) {
    if (tries > 0 && tries % 2 == 0) draw(tries / 2 << kTryShift, words);
    const Float tried = count_by_rejection<Lanes>(large, tries % 2 ? words[2] : words[0],
                                                  tries % 2 ? words[3] : words[1]);
    count = count < 0.0f ? tried : count;
  }
  return count < 0.0f ? mean : count;  // only a mean that is not finite is never accepted
}

}  // namespace fastobs
