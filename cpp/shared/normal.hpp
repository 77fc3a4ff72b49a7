// Standard normal values by Box-Muller, out to 6.55 standard deviations.
#pragma once

#include "shared/elementary.hpp"

namespace fastobs {

// Pixels come in runs of 64. Counter 16r + c gives pixels 64r + c + {0, 16, 32, 48}, so vectors of
// any width and neighbouring GPU threads all store neighbouring pixels.
constexpr u32 kRunCounters = 16;
constexpr u32 kRunPixels = 4 * kRunCounters;

template <class Lanes>
FASTOBS_SHARED void normals_from_words(const typename Lanes::Word (&words)[4],
                                       typename Lanes::Float (&normals)[4]) {
  for (int pair = 0; pair < 4; pair += 2) {
    const auto radius =
        Lanes::square_root(minus_two_log<Lanes, 31>(Lanes::from_signed((words[pair] >> 1) | 1u)));
    // The angle covers half a turn; the word's lowest bit mirrors it into the other half.
    const auto quarter_turns = Lanes::from_signed(words[pair + 1]) * 0x1p-31f;
    const auto square = quarter_turns * quarter_turns;
    const auto cosine =
        polynomial(square, 0.999999953f, -1.2336982f, 0.253650674f, -0.0208105152f, 8.58134467e-4f);
    const auto sine = quarter_turns * polynomial(square, 1.57079632f, -0.64596376f, 0.0796899183f,
                                                 -0.00467414384f, 1.51671704e-4f);
    normals[pair] = Lanes::from_bits(Lanes::bits_of(radius * cosine) ^ (words[pair + 1] << 31));
    normals[pair + 1] = radius * sine;
  }
}

}  // namespace fastobs
