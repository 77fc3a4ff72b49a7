// Branch-free logarithm and exponential. The polynomials are Chebyshev interpolants, good to 1e-7.
#pragma once

#include "shared/lanes.hpp"

namespace fastobs {

template <class Float, class... Higher>
FASTOBS_SHARED Float polynomial(Float x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 1) {
    return (x * ... * higher) + constant;
  } else {
    return polynomial(x, higher...) * x + constant;
  }
}

// -2 ln(x / 2^Shift), for a normal positive x.
template <class Lanes, int Shift = 0>
FASTOBS_SHARED typename Lanes::Float minus_two_log(typename Lanes::Float x) {
  constexpr u32 kRootHalf = 0x3f3504f3u, kOne = 0x3f800000u;
  const auto moved = Lanes::bits_of(x) + (kOne - kRootHalf);
  const auto exponent = Lanes::from_signed((moved >> 23) - u32(127 + Shift));
  const auto f = Lanes::from_bits((moved & 0x7fffffu) + kRootHalf) - 1.0f;
  return exponent * -1.38629436f + f * polynomial(f, -1.99999995f, 0.999999928f, -0.666683866f,
                                                  0.500027044f, -0.399118667f, 0.331559858f,
                                                  -0.299548026f, 0.285385164f, -0.170666261f);
}

// exp(-x) for x >= 0. Below 1e-12 it is 0, so that no product of three is a slow denormal.
template <class Lanes>
FASTOBS_SHARED typename Lanes::Float exp_minus(typename Lanes::Float x) {
  using Float = typename Lanes::Float;
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const Float power = x * -1.44269504f;
  const Float rounded = power + kRounder;
  const Float fraction = polynomial(power - (rounded - kRounder), 1.0f, 0.693147207f, 0.240226509f,
                                    0.0555032723f, 0.00961805668f, 0.00134004282f, 0.000154614447f);
  const Float value = Lanes::from_bits(Lanes::bits_of(fraction) + (Lanes::bits_of(rounded) << 23));
  return x < 27.6f ? value : Float{};
}

}  // namespace fastobs
