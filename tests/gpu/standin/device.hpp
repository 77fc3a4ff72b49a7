// CUDA's built-ins for the host compiler. A standard header would triple the time to compile.
#pragma once

#define __CUDACC__
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct dim3 {
  unsigned x, y, z;
};

// These are in scheduler.cpp.
extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
// Waits for the warp, and returns what each of its lanes gave.
const unsigned long long* exchange_in_warp(unsigned mask, unsigned long long value);
const char* run_grid(void (*thread)(void**), void** arguments, const dim3* grid, const dim3* block);
}

#define UNARY(name)                \
  extern "C" float name##f(float); \
  extern "C" double name(double);
#define BINARY(name)                      \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double);
// clang-format off
UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(lgamma)
UNARY(sin) UNARY(cos) UNARY(erf) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc)
BINARY(fmin) BINARY(fmax) BINARY(pow) BINARY(atan2)
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// clang-format on
extern "C" float fmaf(float, float, float);
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

template <class Value>
Value min(Value a, Value b) {
  return b < a ? b : a;
}

template <class Value>
Value max(Value a, Value b) {
  return a < b ? b : a;
}

template <class Value>
Value atomicAdd(Value* address, Value value) {
  const Value old = *address;
  *address += value;
  return old;
}

inline unsigned own_lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32; }

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  __builtin_memcpy(&value, exchange_in_warp(mask, bits) + lane % 32, sizeof value);
  return value;
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int distance) {
  return __shfl_sync(mask, value, own_lane() ^ distance);
}

inline void __syncwarp(unsigned mask = ~0u) { exchange_in_warp(mask, 0); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = exchange_in_warp(mask, vote != 0);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane]) << lane;
  return ballot;
}

namespace standin {

// Describes a parameter in three bytes: '*' or ' ', NumPy's letter for its kind, and its size.
template <class Value>
struct Parameter {
  static void describe(unsigned char*& out, char pointer = ' ') {
    *out++ = pointer;
    if constexpr (__is_class(Value)) {
      *out++ = 'V';
    } else {
      *out++ = Value(2) == Value(1) ? 'b' : Value(0.5) != 0 ? 'f' : Value(-1) < 0 ? 'i' : 'u';
    }
    *out++ = sizeof(Value);
  }
};

template <class Value>
struct Parameter<Value*> {
  static void describe(unsigned char*& out) { Parameter<Value>::describe(out, '*'); }
};

template <class... Parameters>
int describe(void (*)(Parameters...), unsigned char* out) {
  (Parameter<Parameters>::describe(out), ...);
  return sizeof...(Parameters);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  struct InOrder {  // braces evaluate from left to right
    InOrder(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  } in_order{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace standin

#define EXPORT_KERNEL(...)                                                                     \
  extern "C" int describe(unsigned char* out) { return standin::describe(&__VA_ARGS__, out); } \
  extern "C" void run_thread(void** arguments) { standin::call(&__VA_ARGS__, arguments); }
