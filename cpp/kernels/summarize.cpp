#include <utility>

#include "kernels/linear.hpp"
#include "kernels/reduce.hpp"
#include "shared/fingerprint.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

template <size_t... Lane>
FASTOBS_SHARED Vector<float> narrow(Vector<double> low, Vector<double> high,
                                    std::index_sequence<Lane...>) {
  using Half = Vector<float, kLanes<double>>;
  const Half halves[2] = {__builtin_convertvector(low, Half), __builtin_convertvector(high, Half)};
  return Vector<float>{halves[Lane / kLanes<double>][Lane % kLanes<double>]...};
}

template <size_t Images, class Pixel>
void summarize_tile(const BlockOf<Pixel>& block, size_t first, size_t step, const u32* keys,
                    double* sums, u64* fingerprints) {
  constexpr size_t kHalf = kLanes<double>;
  const Pixel* images[Images];
  for (size_t i = 0; i < Images; ++i) images[i] = block.image(first + i * step);
  Vector<u64> hashes[Images] = {};
  for_vectors<float>(0, block.pixels, [&](size_t at, size_t count) FASTOBS_INLINED {
    const size_t counts[2] = {std::min(count, kHalf), count - std::min(count, kHalf)};
    const Vector<u32> key = load<u32>(keys + at, round_up(count, 2));
    Vector<double> totals[2];
    for (size_t h = 0; h < 2; ++h) totals[h] = load<double>(sums + at + h * counts[0], counts[h]);
    FASTOBS_UNROLL
    for (size_t i = 0; i < Images; ++i) {
      read_ahead(images[i] + at);
      Vector<double> exact[2];
      for (size_t h = 0; h < 2; ++h) {
        totals[h] += exact[h] = load<double>(images[i] + at + h * counts[0], counts[h]);
      }
      Vector<float> pixels;
      if constexpr (std::is_same_v<Pixel, double>) {
        pixels = narrow(exact[0], exact[1], std::make_index_sequence<2 * kHalf>());
      } else {
        pixels = load<float>(images[i] + at, count);
      }
      hashes[i] +=
          fingerprint_term<VectorLanes>(Vector<u64>(keyed_pixel<VectorLanes>(pixels, key)));
    }
    for (size_t h = 0; h < 2; ++h) store(sums + at + h * counts[0], totals[h], counts[h]);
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
