// X^T (X v) with one trip to memory: while one tile of images arrives and is projected, the tile
// before it, still in the cache, is added to the product with the weights that it just gave.
#include <utility>

#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kFlushTiles = 64;  // summed in Real before they join the float64 total

template <size_t K, class Pixel, class Real>
void multiply(const BlockOf<Pixel>& block, const Real* centre, PaddedRows<Real>& vectors,
              double* total) {
  PaddedRows<Real> partial(nullptr, K, block.pixels);
  const Real* const directions = vectors.row(0);
  Real* const products = partial.row(0);
  const size_t stride = partial.stride * kLanes<Real>;
  Real weights[kTileImages][K] = {};
  for (size_t tile = 0; tile <= block.tiles(); ++tile) {
    const Pixel *arriving[kTileImages], *cached[kTileImages];
    for (size_t i = 0; i < kTileImages; ++i) {
      arriving[i] = block.image(block.index(std::min(tile, block.tiles() - 1), i));
      cached[i] = block.image(block.index(std::max<size_t>(tile, 1) - 1, i));
    }
    Vector<Real> dots[kTileImages][K] = {};
    for_vectors<Real>(0, block.pixels, [&](size_t at, size_t count) FASTOBS_INLINED {
      const Vector<Real> middle = load<Real>(centre + at);
      Vector<Real> sums[K];
      for (size_t j = 0; j < K; ++j) sums[j] = load<Real>(products + j * stride + at);
#pragma GCC unroll 4
      for (size_t i = 0; i < kTileImages; ++i) {
        read_ahead(arriving[i] + at);
        const Vector<Real> fresh = load<Real>(arriving[i] + at, count) - middle;
        const Vector<Real> earlier = load<Real>(cached[i] + at, count) - middle;
        for (size_t j = 0; j < K; ++j) {
          dots[i][j] += fresh * load<Real>(directions + j * stride + at);
          sums[j] += earlier * weights[i][j];
        }
      }
      for (size_t j = 0; j < K; ++j) store(products + j * stride + at, sums[j]);
    });
    for (size_t i = 0; i < kTileImages; ++i) {
      for (size_t j = 0; j < K; ++j) {
        weights[i][j] = block.index(tile, i) < block.count ? sum_lanes<Real>(dots[i][j]) : 0;
      }
    }
    if (tile == block.tiles() || (tile + 1) % kFlushTiles == 0) {
      for (size_t j = 0; j < K; ++j) {
        for (size_t p = 0; p < block.pixels; ++p) {
          total[j * block.pixels + p] += std::exchange(products[j * stride + p], 0);
        }
      }
    }
  }
}

}  // namespace

void scatter_product(Team& team, const Block& any_block, const double* centre,
                     const double* vectors, size_t k, double* products) {
  std::visit(
      [&](const auto& block) {
        using Real = typename std::decay_t<decltype(block)>::Real;
        PaddedRows<Real> middle(centre, 1, block.pixels), directions(vectors, k, block.pixels);
        reduce_images(team, block, products, k * block.pixels,
                      [&](size_t begin, size_t end, double* partial) {
                        if (k == 1) {
                          multiply<1>(block.part(begin, end), middle.row(0), directions, partial);
                        } else {
                          multiply<2>(block.part(begin, end), middle.row(0), directions, partial);
                        }
                      });
      },
      any_block);
}

}  // namespace fastobs::FASTOBS_ISA
