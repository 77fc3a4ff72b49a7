// Vectors as wide as the instruction set that this file is being compiled for.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "shared/lanes.hpp"

namespace fastobs::FASTOBS_ISA {

using std::size_t;

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr size_t kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr size_t kVectorBytes = 16, kRegisters = 32;
#else
constexpr size_t kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
constexpr size_t kLanes = kVectorBytes / sizeof(T);

template <class T, size_t Count>
struct VectorOf {
  typedef T type __attribute__((vector_size(Count * sizeof(T))));
};

template <class T, size_t Count = kLanes<T>>
using Vector = typename VectorOf<T, Count>::type;

// Reads `count` of `Count` values, and fills the other lanes with zero.
template <size_t Count, class T>
FASTOBS_SHARED Vector<T, Count> load_exactly(const T* source, size_t count) {
  Vector<T, Count> values{};
#ifdef __AVX512BW__
  if (sizeof values <= kVectorBytes && count < Count) {  // a mask spares the call to memcpy
    const __m512i bytes = _mm512_maskz_loadu_epi8((u64{1} << count * sizeof(T)) - 1, source);
    std::memcpy(&values, &bytes, sizeof values < sizeof bytes ? sizeof values : sizeof bytes);
    return values;
  }
#endif
  std::memcpy(&values, source, count * sizeof(T));
  return values;
}

// The same for one vector of Real, converting the values.
template <class Real, class Source>
FASTOBS_SHARED Vector<Real> load(const Source* source, size_t count = kLanes<Real>) {
  const auto values = load_exactly<kLanes<Real>>(source, count);
  if constexpr (std::is_same_v<Real, Source>) {
    return values;
  } else {
    // Lane by lane, which compilers turn into one instruction.
    using Widened = std::conditional_t<std::is_floating_point_v<Source>, Real, int>;
    Vector<Widened, kLanes<Real>> widened{};
    for (size_t lane = 0; lane < kLanes<Real>; ++lane) widened[lane] = values[lane];
    return __builtin_convertvector(widened, Vector<Real>);
  }
}

template <class T>
FASTOBS_SHARED void store(T* target, Vector<T> values, size_t count = kLanes<T>) {
#ifdef __AVX512BW__
  if (count < kLanes<T>) {
    return _mm512_mask_storeu_epi8(target, (u64{1} << count * sizeof(T)) - 1, __m512i(values));
  }
#endif
  std::memcpy(target, &values, count * sizeof(T));
}

// 0, 1, 2, ...
template <class T>
FASTOBS_SHARED Vector<T> lane_numbers() {
  Vector<T> numbers{};
  for (size_t lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = T(lane);
  return numbers;
}

template <class T, size_t Count = kLanes<T>>
FASTOBS_SHARED T sum_lanes(Vector<T, Count> values) {
  if constexpr (Count == 2) {
    return values[0] + values[1];
  } else {
    Vector<T, Count / 2> halves[2];
    std::memcpy(halves, &values, sizeof values);
    return sum_lanes<T, Count / 2>(halves[0] + halves[1]);
  }
}

// Calls body(at, count) on each whole vector of [begin, end), then on what is left.
template <class T, class Body>
FASTOBS_SHARED void for_vectors(size_t begin, size_t end, Body body) {
  size_t at = begin;
  for (; at + kLanes<T> <= end; at += kLanes<T>) body(at, kLanes<T>);
  if (at < end) body(at, end - at);
}

// For the lambdas given to for_vectors: their vectors must stay in registers.
#define FASTOBS_INLINED __attribute__((always_inline))

// The counterpart of OneLane.
struct VectorLanes {
  using Float = Vector<float>;
  using Word = Vector<u32>;
  using Wide = Vector<u64>;

  static FASTOBS_SHARED Wide multiply_low(Wide a, Wide b) {
#if defined(__AVX512F__)
    return Wide(_mm512_maskz_mul_epu32(0xff, __m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Wide(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#elif defined(__x86_64__)
    return Wide(_mm_mul_epu32(__m128i(a), __m128i(b)));
#else
    return (a & 0xffffffffull) * (b & 0xffffffffull);
#endif
  }
  static FASTOBS_SHARED Float from_signed(Word word) {
    return __builtin_convertvector(Vector<int>(word), Float);
  }
  static FASTOBS_SHARED Word bits_of(Float x) { return Word(x); }
  static FASTOBS_SHARED Float from_bits(Word word) { return Float(word); }
  static FASTOBS_SHARED Float square_root(Float x) {
#if defined(__AVX512F__)
    return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#else
    for (size_t lane = 0; lane < kLanes<float>; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
  }
};

}  // namespace fastobs::FASTOBS_ISA
