// X^T (X v) with one trip to memory: a tile of images is projected and then, still in the cache,
// added to the product with the weights that it gave. Half of the next tile arrives meanwhile.
#include <utility>

#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kImages = kRegisters / 4;
constexpr size_t kFlushTiles = 256 / kImages;  // summed in Real before they join the float64 total

template <size_t K, class Pixel, class Real>
void multiply(const BlockOf<Pixel>& block, const Real* centre, PaddedRows<Real>& vectors,
              double* total) {
  PaddedRows<Real> partial(nullptr, K, block.pixels);
  const Real* const directions = vectors.row(0);
  Real* const products = partial.row(0);
  const size_t stride = partial.stride * kLanes<Real>, tiles = divide_up(block.count, kImages);
  for (size_t tile = 0; tile < tiles; ++tile) {
    const Pixel *images[kImages], *following[kImages];
    for (size_t i = 0; i < kImages; ++i) {
      images[i] = block.image(i * tiles + tile);
      following[i] = block.image(i * tiles + tile + 1);
    }
    Vector<Real> dots[kImages][K] = {};
    for_vectors<Real>(0, block.pixels, [&](size_t at, size_t count) FASTOBS_INLINED {
      const Vector<Real> middle = load<Real>(centre + at);
      FASTOBS_UNROLL
      for (size_t i = 0; i < kImages; ++i) {
        const Vector<Real> pixels = load<Real>(images[i] + at, count) - middle;
        for (size_t j = 0; j < K; ++j)
          dots[i][j] += pixels * load<Real>(directions + j * stride + at);
      }
    });
    Real weights[kImages][K];
    FASTOBS_UNROLL
    for (size_t i = 0; i < kImages; ++i) {
      for (size_t j = 0; j < K; ++j) {
        weights[i][j] = i * tiles + tile < block.count ? sum_lanes<Real>(dots[i][j]) : 0;
      }
    }
    for_vectors<Real>(0, block.pixels, [&](size_t at, size_t count) FASTOBS_INLINED {
      const Vector<Real> middle = load<Real>(centre + at);
      Vector<Real> sums[K];
      for (size_t j = 0; j < K; ++j) sums[j] = load<Real>(products + j * stride + at);
      FASTOBS_UNROLL
      for (size_t i = 0; i < kImages; ++i) {
        if (i < kImages / 2) __builtin_prefetch(following[i] + at, 0, 2);
        const Vector<Real> pixels = load<Real>(images[i] + at, count) - middle;
        for (size_t j = 0; j < K; ++j) sums[j] += pixels * weights[i][j];
      }
      for (size_t j = 0; j < K; ++j) store(products + j * stride + at, sums[j]);
    });
    if (tile + 1 == tiles || (tile + 1) % kFlushTiles == 0) {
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
