// What the network kernels share: rows of a stack, register tiles, and the way back through a max.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cnn.hpp"
#include "kernels/simd.hpp"

namespace fastobs::FASTOBS_ISA {

using Float = Vector<float>;

// A tile of kChannelTile x kTileVectors sums fills half the registers.
constexpr size_t kTileVectors = kRegisters / 8;

FASTOBS_SHARED Float* row_of(const Stack& stack, size_t group, size_t channel, size_t row) {
  return reinterpret_cast<Float*>(stack.data) +
         ((group * stack.channels + channel) * stack.rows + row) * stack.columns;
}

// 1 in the lanes of a group that hold one of the `count` images, and 0 in its padding.
FASTOBS_SHARED Float live_lanes(size_t group, size_t count) {
  return lane_numbers<float>() < float(count - group * kLanes<float>) ? Float{} + 1.0f : Float{};
}

FASTOBS_SHARED Float larger(Float a, Float b) { return a > b ? a : b; }

// Calls body(at, width) on tiles that cover [begin, end); each width is a compile-time constant.
template <size_t Widest = kTileVectors, class Body>
FASTOBS_SHARED void for_tiles(size_t begin, size_t end, Body body) {
  for (; begin + Widest <= end; begin += Widest) {
    body(begin, std::integral_constant<size_t, Widest>());
  }
  if constexpr (Widest > 1) for_tiles<Widest - 1>(begin, end, body);
}

template <size_t Count, class Body>
FASTOBS_SHARED void unrolled(Body body) {
#pragma GCC unroll 16
  for (size_t i = 0; i < Count; ++i) body(i);
}

// sums[i][v] += numbers[i * number_step] * vectors[v * vector_step]
template <size_t Width>
FASTOBS_SHARED void add_outer(Float (&sums)[kChannelTile][Width], const float* numbers,
                              size_t number_step, const Float* vectors, size_t vector_step = 1) {
  unrolled<kChannelTile>([&](size_t i) FASTOBS_INLINED {
    unrolled<Width>([&](size_t v) FASTOBS_INLINED {
      sums[i][v] += numbers[i * number_step] * vectors[v * vector_step];
    });
  });
}

// Asks for memory that a later tile will read, so that fetching overlaps arithmetic.
FASTOBS_SHARED void prefetch(const void* start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
}

}  // namespace fastobs::FASTOBS_ISA
