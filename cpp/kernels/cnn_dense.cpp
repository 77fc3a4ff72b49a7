// The dense layer holds nearly all the weights. Its gradient is never stored: each tile goes from
// registers into Adam's step.
#include "kernels/cnn_tiles.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

constexpr size_t kWidth = kLanes<float>, kUnitVectors = kHiddenUnits / kWidth;
constexpr size_t kTileFloats = kChannelTile * kHiddenUnits;

using Tile = Float[kChannelTile][kTileVectors];

template <class Body>
FASTOBS_SHARED void for_entries(Body body) {
  unrolled<kChannelTile * kTileVectors>(
      [&](size_t k) FASTOBS_INLINED { body(k / kTileVectors, k % kTileVectors); });
}

FASTOBS_SHARED Float* vectors(float* values) { return reinterpret_cast<Float*>(values); }
FASTOBS_SHARED const Float* vectors(const float* values) {
  return reinterpret_cast<const Float*>(values);
}

// The features of one group, each a vector over its images.
FASTOBS_SHARED float* features_of(const Stack& stack, size_t group, size_t feature) {
  return stack.data + (group * stack.features() + feature) * kWidth;
}

// The gradient of the weights of kChannelTile features.
FASTOBS_SHARED void weight_gradient(const Stack& in, size_t feature, size_t count,
                                    const float* by_image, Float* gradient) {
  for (size_t unit = 0; unit < kUnitVectors; unit += kTileVectors) {
    Tile sums = {};
    for (size_t group = 0; group < in.groups; ++group) {
      const float* values = features_of(in, group, feature);
      const Float* rows = vectors(by_image) + group * kWidth * kUnitVectors + unit;
      prefetch(values + 2 * kChannelTile * kWidth, kChannelTile * sizeof(Float));
      for (size_t lane = 0, end = std::min(kWidth, count - group * kWidth); lane < end; ++lane) {
        add_outer(sums, values + lane, kWidth, rows + lane * kUnitVectors);
      }
    }
    for_entries([&](size_t i, size_t v)
                    FASTOBS_INLINED { gradient[i * kUnitVectors + unit + v] = sums[i][v]; });
  }
}

// Replaces kChannelTile features by their gradient, and fetches what a later tile's step reads.
FASTOBS_SHARED void input_gradient(const Stack& in, size_t feature, const float* weights,
                                   const Stack& by_unit, const AdamStep& adam) {
  const size_t ahead = (feature + kChannelTile) * kHiddenUnits;
  for_tiles(0, in.groups, [&](size_t group, auto width) FASTOBS_INLINED {
    constexpr size_t kGroups = decltype(width)::value;
    Float sums[kChannelTile][kGroups] = {};
    const Float* from = row_of(by_unit, group, 0, 0);
    for (size_t first = 0; first < kHiddenUnits; first += 4) {
      if (group == 0) {
        prefetch(weights + ahead + first * kChannelTile, 1);
        prefetch(adam.mean + ahead + first * kChannelTile, 1);
        prefetch(adam.square + ahead + first * kChannelTile, 1);
      }
      for (size_t unit = first; unit < first + 4; ++unit) {
        add_outer(sums, weights + feature * kHiddenUnits + unit, kHiddenUnits, from + unit,
                  kHiddenUnits);
      }
    }
    unrolled<kChannelTile * kGroups>([&](size_t k) FASTOBS_INLINED {
      const size_t i = k % kChannelTile, v = k / kChannelTile;
      *vectors(features_of(in, group + v, feature + i)) = sums[i][v];
    });
  });
}

}  // namespace

void dense(Team& team, Stack in, const float* weights, size_t count, float* sums) {
  constexpr size_t kDepth = 64;  // features whose weights stay in the first cache
  const size_t images = in.groups * kWidth;
  const size_t tiles = divide_up(count, kChannelTile) * (kUnitVectors / kTileVectors);
  const size_t fetched = round_up(divide_up(kDepth * kHiddenUnits, tiles), 16);
  team.run(in.features(), kDenseRange, [&](size_t begin, size_t end) {
    Float* totals = vectors(sums) + begin / kDenseRange * images * kUnitVectors;
    std::fill_n(totals, images * kUnitVectors, Float{});
    for (size_t first = begin; first < end; first += kDepth) {
      const size_t depth = std::min(kDepth, end - first);
      const float* ahead = weights + (first + kDepth) * kHiddenUnits;
      for (size_t image = 0; image < count; image += kChannelTile) {
        const float* values = features_of(in, image / kWidth, first) + image % kWidth;
        prefetch(features_of(in, image / kWidth, first + kDepth) + image % kWidth * kDepth,
                 kChannelTile * kDepth * sizeof(float));
        for (size_t unit = 0; unit < kUnitVectors; unit += kTileVectors, ahead += fetched) {
          prefetch(ahead, fetched * sizeof(float));
          const Float* rows = vectors(weights) + first * kUnitVectors + unit;
          Tile tile = {};
          for (size_t k = 0; k < depth; ++k) {
            add_outer(tile, values + k * kWidth, 1, rows + k * kUnitVectors);
          }
          for_entries([&](size_t i, size_t v) FASTOBS_INLINED {
            totals[(image + i) * kUnitVectors + unit + v] += tile[i][v];
          });
        }
      }
    }
  });
}

void dense_backward(Team& team, Stack in, float* weights, size_t count, const float* by_image,
                    Stack by_unit, AdamStep step) {
  team.run(in.features(), kDenseRange / 4, [&](size_t begin, size_t end) {
    const AdamStep adam = step;
    for (size_t feature = begin; feature < end; feature += kChannelTile) {
      Float gradient[kTileFloats / kWidth];
      weight_gradient(in, feature, count, by_image, gradient);
      input_gradient(in, feature, weights, by_unit, adam);
      const size_t offset = feature * kHiddenUnits;
      Float *mean = vectors(adam.mean + offset), *square = vectors(adam.square + offset);
      Float* own = vectors(weights + offset);
      for (size_t i = 0; i < kTileFloats / kWidth; ++i) {
        mean[i] += (gradient[i] - mean[i]) * (1 - adam.beta1);
        square[i] = square[i] * adam.beta2 + gradient[i] * gradient[i] * (1 - adam.beta2);
        own[i] -= adam.step_size * mean[i] /
                  (VectorLanes::square_root(square[i]) * adam.square_correction + adam.epsilon);
      }
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
