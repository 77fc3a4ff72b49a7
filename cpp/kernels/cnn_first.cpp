// The first block has 32 values for each pixel, so it recomputes them and stores only its output.
#include "kernels/cnn_tiles.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

using Word = Vector<u32>;

// One group's channel: its filter and its dropout pattern.
struct Plane {
  Plane(const FirstBlock& block, size_t group, size_t channel)
      : dropped(u32(block.dropout * 0x1p32)), boost(1 / (1 - block.dropout)) {
    std::memcpy(filter, block.filters + 5 * channel, sizeof filter);
    std::memcpy(&keys, block.keys + group * kLanes<u32>, sizeof keys);
  }

  FASTOBS_SHARED Float response(const Float* top, const Float* bottom) const {
    return filter[4] + filter[0] * top[0] + filter[1] * top[1] + filter[2] * bottom[0] +
           filter[3] * bottom[1];
  }

  // Dropout by a hash of the image's key and the feature, so that no mask is stored.
  FASTOBS_SHARED Float drop(Float value, size_t feature) const {
    Word hash = (keys ^ (u32(feature) * 0x9E3779B9u)) * 0x85EBCA6Bu;
    hash = (hash ^ (hash >> 15)) * 0xC2B2AE35u;
    return hash >= dropped ? value * boost : Float{};
  }

  float filter[5];
  Word keys;
  u32 dropped;
  float boost;
};

}  // namespace

size_t stack_lanes() { return kLanes<float>; }

void patch_moments(Team& team, Stack images, double* sums) {
  team.run(images.groups, 1, [&](size_t group, size_t) {
    double* totals = sums + 20 * group;
    std::fill_n(totals, 20, 0.0);
    for (size_t row = 0; row + 1 < images.rows; ++row) {
      const Float *top = row_of(images, group, 0, row), *bottom = top + images.columns;
      Float products[20] = {};
      for (size_t at = 0; at + 1 < images.columns; ++at) {
        const Float patch[5] = {top[at], top[at + 1], bottom[at], bottom[at + 1], Float{} + 1.0f};
        unrolled<5>([&](size_t i) FASTOBS_INLINED {
          unrolled<4>([&](size_t j)
                          FASTOBS_INLINED { products[4 * i + j] += patch[i] * patch[j]; });
        });
      }
      for (size_t i = 0; i < 20; ++i) totals[i] += sum_lanes<float>(products[i]);
    }
  });
}

void first_forward(Team& team, Stack images, FirstBlock block, Stack out) {
  team.run(out.groups * out.channels, 1, [&](size_t task, size_t) {
    const size_t group = task / out.channels, channel = task % out.channels;
    const size_t step = images.columns, columns = out.columns;
    const Plane plane(block, group, channel);
    const float slope = block.slope;
    for (size_t row = 0; row < out.rows; ++row) {
      const Float* top = row_of(images, group, 0, row);
      const auto column_maximum = [&](const Float* at) FASTOBS_INLINED {
        return larger(plane.response(at, at + step), plane.response(at + step, at + 2 * step));
      };
      Float* target = row_of(out, group, channel, row);
      const size_t feature = (channel * out.rows + row) * columns;
      Float left = column_maximum(top);
      for (size_t at = 0; at < columns; ++at) {
        // The leaky ReLU rises, so it can follow the maximum.
        const Float right = column_maximum(top + at + 1), best = larger(left, right);
        target[at] = plane.drop(larger(best, best * slope), feature + at);
        left = right;
      }
    }
  });
}

void first_backward(Team& team, Stack images, FirstBlock block, Stack gradient, double* sums) {
  team.run(gradient.groups * gradient.channels, 1, [&](size_t task, size_t) {
    const size_t group = task / gradient.channels, channel = task % gradient.channels;
    const size_t step = images.columns, columns = gradient.columns;
    const Plane plane(block, group, channel);
    const float slope = block.slope;
    double totals[5] = {};
    for (size_t row = 0; row < gradient.rows; ++row) {
      // The patch that wins a column of the window: its four pixels, then its response.
      const auto column_winner = [&](const Float* at, Float(&winner)[5]) FASTOBS_INLINED {
        const Float upper = plane.response(at, at + step);
        const Float lower = plane.response(at + step, at + 2 * step);
        unrolled<4>([&](size_t i) FASTOBS_INLINED {
          const Float* pixel = at + i / 2 * step + i % 2;
          const Float above = pixel[0], below = pixel[step];
          winner[i] = lower > upper ? below : above;
        });
        winner[4] = larger(lower, upper);
      };
      const Float *top = row_of(images, group, 0, row),
                  *from = row_of(gradient, group, channel, row);
      const size_t feature = (channel * gradient.rows + row) * columns;
      Float left[5], right[5], parts[5] = {};
      column_winner(top, left);
      for (size_t at = 0; at < columns; ++at) {
        prefetch(from + at + columns, 1);
        column_winner(top + at + 1, right);
        const Float kept = plane.drop(from[at], feature + at);
        const Float share = larger(left[4], right[4]) > 0 ? kept : kept * slope;
        unrolled<4>([&](size_t i) FASTOBS_INLINED {
          parts[i] += share * (right[4] > left[4] ? right[i] : left[i]);
        });
        parts[4] += share;
        unrolled<5>([&](size_t i) FASTOBS_INLINED { left[i] = right[i]; });
      }
      unrolled<5>([&](size_t i) FASTOBS_INLINED { totals[i] += sum_lanes<float>(parts[i]); });
    }
    std::copy_n(totals, 5, sums + 5 * task);
  });
}

}  // namespace fastobs::FASTOBS_ISA
