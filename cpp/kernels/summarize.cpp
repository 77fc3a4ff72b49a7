#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"
#include "shared/fingerprint.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

template <size_t Images, class Pixel>
void summarize_tile(const BlockOf<Pixel>& block, size_t first, size_t step, const u32* keys,
                    double* sums, u64* fingerprints) {
  using Real = typename BlockOf<Pixel>::Real;
  constexpr size_t kWidth = kLanes<float>, kParts = kWidth / kLanes<double>;
  const Pixel* images[Images];
  for (size_t i = 0; i < Images; ++i) images[i] = block.image(first + i * step);
  Vector<u64> hashes[Images] = {};
  for_vectors<float>(0, block.pixels, [&](size_t at, size_t count) FASTOBS_INLINED {
    Vector<u32> key{};
    std::memcpy(&key, keys + at, round_up(count, 2) * sizeof(u32));
    Vector<double> totals[kParts] = {};
    std::memcpy(totals, sums + at, count * sizeof(double));
#pragma GCC unroll 4
    for (size_t i = 0; i < Images; ++i) {
      read_ahead(images[i] + at);
      const Vector<float> pixels = load<float>(images[i] + at, count);
      hashes[i] +=
          fingerprint_term<VectorLanes>(Vector<u64>(keyed_pixel<VectorLanes>(pixels, key)));
      Real exact[kWidth] = {};
      if constexpr (std::is_same_v<Real, double>) {
        std::memcpy(exact, images[i] + at, count * sizeof(double));
      } else {
        store(exact, pixels);
      }
      for (size_t part = 0; part < kParts; ++part) {
        totals[part] += load<double>(exact + part * kLanes<double>);
      }
    }
    std::memcpy(sums + at, totals, count * sizeof(double));
  });
  for (size_t i = 0; i < Images; ++i) fingerprints[first + i * step] = sum_lanes<u64>(hashes[i]);
}

}  // namespace

void summarize(Team& team, const Block& any_block, const u32* keys, double* sums,
               u64* fingerprints) {
  std::visit(
      [&](const auto& block) {
        reduce_images(team, block, sums, block.pixels, [&](size_t at, size_t end, double* partial) {
          const size_t tiles = (end - at) / kTileImages;
          for (size_t tile = 0; tile < tiles; ++tile) {
            summarize_tile<kTileImages>(block, at + tile, tiles, keys, partial, fingerprints);
          }
          for (at += tiles * kTileImages; at < end; ++at) {
            summarize_tile<1>(block, at, 0, keys, partial, fingerprints);
          }
        });
      },
      any_block);
}

}  // namespace fastobs::FASTOBS_ISA
