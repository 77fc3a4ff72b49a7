// Philox4x32-10 (Salmon et al., SC 2011), and how an image's draws map to its counters.
#pragma once

#include "shared/lanes.hpp"

namespace fastobs {

// Each word lives in the low half of a 64-bit lane, where a vector multiply reads it. The high
// halves hold leftovers. `Groups` independent counters advance together to hide the latency.
template <class Lanes, int Groups>
FASTOBS_SHARED void philox(typename Lanes::Wide (&counters)[Groups][4], u64 key) {
  using Wide = typename Lanes::Wide;
  u64 key_low = key, key_high = key >> 32;
  FASTOBS_UNROLL
  for (int round = 0; round < 10; ++round) {
    for (auto& counter : counters) {
      const Wide first = Lanes::multiply_low(counter[0], Wide{} + 0xD2511F53ull);
      const Wide second = Lanes::multiply_low(counter[2], Wide{} + 0xCD9E8D57ull);
      counter[0] = (second >> 32) ^ counter[1] ^ key_low;
      counter[1] = second;
      counter[2] = (first >> 32) ^ counter[3] ^ key_high;
      counter[3] = first;
    }
    key_low += 0x9E3779B9ull;
    key_high += 0xBB67AE85ull;
  }
}

// One stream of random words for each image of a block.
struct Draws {
  u64 seed;
  u64 first;  // the index of the block's first image, below 2^63
  u32 label;  // 0 for absent, 1 for present
  u32 stream;

  template <class Wide>
  FASTOBS_SHARED void set_counter(Wide (&counter)[4], u64 image, Wide position) const {
    const u64 index = first + image;
    counter[0] = position;
    counter[1] = Wide{} + u64(stream);
    counter[2] = Wide{} + index;
    counter[3] = Wide{} + ((index >> 32) | (u64(label) << 31));
  }

  FASTOBS_SHARED void words_at(u64 image, u32 position, u32 (&words)[4]) const {
    u64 counters[1][4];
    set_counter<u64>(counters[0], image, position);
    philox<OneLane>(counters, seed);
    for (int i = 0; i < 4; ++i) words[i] = u32(counters[0][i]);
  }
};

// Strictly between 0 and 1, and exact in float32.
template <class Lanes>
FASTOBS_SHARED typename Lanes::Float uniform(typename Lanes::Word word) {
  return Lanes::from_signed((word >> 8) | 1u) * 0x1p-24f;
}

// A discrete distribution, as its rising cumulative probabilities times 2^32. Comparing integers
// gives the same count on every processor.
struct CountTable {
  const u32* thresholds;
  u32 size;

  FASTOBS_SHARED u32 draw(u32 word) const {
    u32 low = 0, high = size;
    while (low < high) {
      const u32 middle = (low + high) / 2;
      if (word < thresholds[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

}  // namespace fastobs
