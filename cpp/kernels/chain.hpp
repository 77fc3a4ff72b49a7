// Markov chains over the lumps that may have made an image, for the ideal observer.
#pragma once

#include <cstddef>

#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/philox.hpp"

namespace fastobs {

// Everything is in units of the noise, and in a small orthonormal basis of the lumps' profiles
// along each axis: an image is a matrix of sides[0] x sides[1] coefficients.
struct ChainModel {
  static constexpr std::size_t kRowMultiple = 4, kColumnMultiple = 16;

  std::size_t sides[2];
  u32 places[2];             // a lump's centre is one of so many, along each axis
  const float* profiles[2];  // (places, sides): a lump is the outer product of one of each
  float mean_count;
  float stride;         // in places: how far a lump can move without much change in the fit
  const float* powers;  // of the likelihood, falling from 1: one replica runs at each
  std::size_t levels;
  const float* signals;  // (shapes, *sides)
  std::size_t shapes;
};

struct ChainJob {
  const float* images;  // (count, *sides)
  // (count, shapes): a signal's log ratio is this plus its inner product with the residual.
  const double* offsets;
  const u64* keys;  // each image's own random stream
  std::size_t count, chains;
  std::size_t sweep_steps;               // at each level, between two swaps and samples
  std::size_t warm_sweeps, half_sweeps;  // before the samples, and in each half of them
  u64 seed;
};

}  // namespace fastobs

// `out` is (count, chains, 2, 3). For each half of a chain it holds the log of the mean ratio, and
// the mean and the mean square of the log ratio.
FASTOBS_KERNEL(void run_chains(Team& team, ChainModel model, ChainJob job, double* out))
