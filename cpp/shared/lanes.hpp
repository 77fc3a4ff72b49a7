// The arithmetic in this folder is compiled for CPU vectors and, by NVRTC, for GPU threads.
// It includes no standard header, and is written against a `Lanes` type: this one, or VectorLanes.
#pragma once

#ifdef __CUDACC__
#define FASTOBS_SHARED __device__ __forceinline__
#define FASTOBS_UNROLL _Pragma("unroll")
#else
#define FASTOBS_SHARED inline __attribute__((always_inline))
#define FASTOBS_UNROLL _Pragma("GCC unroll 16")
#endif

namespace fastobs {

using u32 = unsigned int;
using u64 = unsigned long long;

struct OneLane {
  using Float = float;
  using Word = u32;
  using Wide = u64;

  // The full product of the low 32 bits of each.
#ifdef __CUDA_ARCH__
  static FASTOBS_SHARED Wide multiply_low(Wide a, Wide b) {
    Wide product;  // left to itself, NVRTC multiplies in 64 bits, at an extra addition each time
    asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(Word(a)), "r"(Word(b)));
    return product;
  }
#else
  static FASTOBS_SHARED Wide multiply_low(Wide a, Wide b) { return Wide(Word(a)) * Word(b); }
#endif
  static FASTOBS_SHARED Float from_signed(Word word) { return Float(int(word)); }
#ifdef __CUDACC__
  static FASTOBS_SHARED Word bits_of(Float x) { return __float_as_uint(x); }
  static FASTOBS_SHARED Float from_bits(Word word) { return __uint_as_float(word); }
  static FASTOBS_SHARED Float square_root(Float x) { return sqrtf(x); }
#else
  static FASTOBS_SHARED Word bits_of(Float x) { return __builtin_bit_cast(Word, x); }
  static FASTOBS_SHARED Float from_bits(Word word) { return __builtin_bit_cast(Float, word); }
  static FASTOBS_SHARED Float square_root(Float x) { return __builtin_sqrtf(x); }
#endif
};

}  // namespace fastobs
