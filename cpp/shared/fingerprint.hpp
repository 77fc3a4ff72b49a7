// An image's fingerprint is the NH hash (Black et al., 1999) of its pixels as float32: the sum,
// modulo 2^64, of one term for each pair of pixels. A missing last pixel counts as 0.
#pragma once

#include "shared/lanes.hpp"

namespace fastobs {

template <class Lanes>
FASTOBS_SHARED typename Lanes::Word keyed_pixel(typename Lanes::Float pixel,
                                                typename Lanes::Word key) {
  return Lanes::bits_of(pixel + 0.0f) + key;  // adding zero turns -0 into +0
}

// `pair` holds two keyed pixels, one in each half.
template <class Lanes>
FASTOBS_SHARED typename Lanes::Wide fingerprint_term(typename Lanes::Wide pair) {
  return Lanes::multiply_low(pair, pair >> 32);
}

}  // namespace fastobs
