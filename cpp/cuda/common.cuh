// What all the GPU kernels share. NVRTC has no standard headers, so none is included here.
#pragma once

#include "shared/lanes.hpp"

namespace fastobs {

constexpr u32 kWarp = 32;

// Four neighbouring values, which move in one instruction.
template <class Value>
struct alignas(sizeof(Value) < 4 ? 4 * sizeof(Value) : 16) Quad {
  Value at[4];
};

// With `Aligned`, `size` is a multiple of 4 and `row` is aligned as a Quad. Without, neither need
// hold, and values past the end are 0. Either way `at` is a multiple of 4 below `size`.
template <bool Aligned = true, class Value>
FASTOBS_SHARED Quad<Value> load_quad(const Value* row, u32 at, u32 size = 0) {
  if constexpr (Aligned) {
    return *reinterpret_cast<const Quad<Value>*>(row + at);
  } else {
    Quad<Value> quad;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) quad.at[i] = at + i < size ? row[at + i] : Value(0);
    return quad;
  }
}

template <bool Aligned = true, class Value>
FASTOBS_SHARED void store_quad(Value* row, u32 at, const Quad<Value>& quad, u32 size = 0) {
  if constexpr (Aligned) {
    *reinterpret_cast<Quad<Value>*>(row + at) = quad;
  } else {
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      if (at + i < size) row[at + i] = quad.at[i];
    }
  }
}

// Every thread of the warp must call it, and every one gets the sum.
template <class Value>
FASTOBS_SHARED Value warp_sum(Value value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xffffffffu, value, distance);
  }
  return value;
}

FASTOBS_SHARED u64 thread_number() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

FASTOBS_SHARED constexpr u32 divide_up(u32 size, u32 step) { return (size + step - 1) / step; }

}  // namespace fastobs
