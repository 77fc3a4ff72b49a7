// The lumpy background: a Poisson number of round Gaussians, each a product of one profile an axis.
#pragma once

#include "shared/elementary.hpp"
#include "shared/philox.hpp"

namespace fastobs {

struct LumpField {
  CountTable counts;
  u32 sides[3];     // columns, rows, slices: the fastest axis first
  u32 axes;         // 2 or 3; with 2, there is one slice and no profile across it
  float amplitude;  // after imaging
  float steepness;  // 1 / (2 variance), after imaging

  FASTOBS_SHARED u32 count(const Draws& draws, u64 image) const {
    u32 words[4];
    draws.words_at(image, 0, words);
    return counts.draw(words[0]);
  }

  // Uniform over the field [-0.5, side - 0.5) of each axis.
  FASTOBS_SHARED void centre(const Draws& draws, u64 image, u32 lump, float (&place)[3]) const {
    u32 words[4];
    draws.words_at(image, lump + 1, words);
    for (int axis = 0; axis < 3; ++axis) {
      place[axis] = uniform<OneLane>(words[axis]) * float(sides[axis]) - 0.5f;
    }
  }

  template <class Lanes>
  FASTOBS_SHARED typename Lanes::Float profile(typename Lanes::Float distance) const {
    return exp_minus<Lanes>(distance * distance * steepness);
  }
};

}  // namespace fastobs
