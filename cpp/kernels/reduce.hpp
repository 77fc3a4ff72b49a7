// Sums over a block's images that come out the same on any number of threads.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "kernels/block.hpp"
#include "kernels/simd.hpp"
#include "runtime/team.hpp"

namespace fastobs::FASTOBS_ISA {

// Calls body(begin, end, partial) on fixed ranges of images, then adds the partial sums in order.
template <class Pixel, class Body>
void reduce_images(Team& team, const BlockOf<Pixel>& block, double* total, size_t size, Body body) {
  constexpr size_t kMostRanges = 32, kLeastImages = 64, kLeastPixels = 1 << 19;
  const size_t grain = round_up(std::max({divide_up(block.count, kMostRanges), kLeastImages,
                                          divide_up(kLeastPixels, block.pixels)}),
                                4);
  const size_t ranges = divide_up(block.count, grain), stride = round_up(size, kLanes<double>);
  const std::unique_ptr<Vector<double>[]> storage(
      new Vector<double>[ranges * stride / kLanes<double>]);
  double* const partials = reinterpret_cast<double*>(storage.get());
  team.run(block.count, grain, [&](size_t begin, size_t end) {
    double* partial = partials + begin / grain * stride;
    std::fill_n(partial, size, 0.0);
    body(begin, end, partial);
  });
  std::fill_n(total, size, 0.0);
  for (size_t range = 0; range < ranges; ++range) {
    for (size_t i = 0; i < size; ++i) total[i] += partials[range * stride + i];
  }
}

// Rows of float64 as aligned rows of Real, each padded with zeros to whole vectors.
template <class Real>
struct PaddedRows {
  PaddedRows(const double* source, size_t rows, size_t length)
      // An odd stride keeps the rows out of one another's cache sets.
      : stride(divide_up(length, kLanes<Real>) | 1), vectors(rows * stride) {
    for (size_t i = 0; source && i < rows; ++i) std::copy_n(source + i * length, length, row(i));
  }

  Real* row(size_t index) { return reinterpret_cast<Real*>(&vectors[index * stride]); }

  const size_t stride;
  std::vector<Vector<Real>> vectors;
};

}  // namespace fastobs::FASTOBS_ISA
