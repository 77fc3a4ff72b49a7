// Kernels that read a block X of images, one a row, in the type that the user stored them in.
// Floats are never added atomically, so a result repeats exactly: each block of threads writes a
// partial sum, and the caller adds those up in float64.
// Every other array has rows of `pixels` rounded up to whole quads, padded with zeros.
#include "cuda/common.cuh"
#include "shared/fingerprint.hpp"

namespace fastobs {

constexpr u32 kThreads = 256;
constexpr u32 kInFlight = 4;  // images whose loads are issued before the first is used

template <class Pixel, class Product, bool Aligned>
struct Block {
  using Real = Product;  // the type that pixels are multiplied in

  const Pixel* data;
  u32 count, pixels;

  FASTOBS_SHARED u32 padded() const { return divide_up(pixels, 4) * 4; }

  // Past the end it repeats the last image, so that a partial tile needs no code of its own.
  FASTOBS_SHARED const Pixel* image(u32 index) const {
    return data + u64(min(index, count - 1)) * pixels;
  }

  FASTOBS_SHARED Quad<Real> quad(u32 index, u32 at, const Quad<Real>& centre = {}) const {
    const Quad<Pixel> stored = load_quad<Aligned>(image(index), at, pixels);
    Quad<Real> centred;
#pragma unroll
    for (u32 i = 0; i < 4; ++i) centred.at[i] = Real(stored.at[i]) - centre.at[i];
    return centred;
  }
};

template <class Real>
FASTOBS_SHARED void add_dot(Real& sum, const Quad<Real>& left, const Quad<Real>& right) {
#pragma unroll
  for (u32 i = 0; i < 4; ++i) sum += left.at[i] * right.at[i];
}

template <class Sum, class Real>
FASTOBS_SHARED void add_scaled(Quad<Sum>& sums, Sum weight, const Quad<Real>& quad) {
#pragma unroll
  for (u32 i = 0; i < 4; ++i) sums.at[i] += weight * quad.at[i];
}

// A block of threads sums a strip of quads over a slab of `depth` images.
struct Slab {
  u32 number, begin, end, at;

  FASTOBS_SHARED Slab(u32 task, u32 depth, u32 count, u32 pixels) {
    const u32 strips = divide_up(pixels, 4 * blockDim.x);
    number = task / strips;
    begin = number * depth;
    end = min(begin + depth, count);
    at = 4 * (task % strips * blockDim.x + threadIdx.x);
  }
};

// sums (slabs, padded) of the images, and each image's term of the zeroed `fingerprints`.
template <class Images>
__global__ void __launch_bounds__(kThreads)
    summarize(Images block, u32 depth, const u32* keys, double* sums, u64* fingerprints) {
  using Real = typename Images::Real;
  const Slab slab(blockIdx.x, depth, block.count, block.pixels);
  // Threads past the end stay, as their warp's sums need them.
  const bool inside = slab.at < block.pixels;
  const u32 at = inside ? slab.at : 0;
  const Quad<u32> key = load_quad(keys, at);
  Quad<double> total = {};
  for (u32 first = slab.begin; first < slab.end; first += kInFlight) {
    Quad<Real> quads[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) quads[i] = block.quad(first + i, at);
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (first + i >= slab.end) continue;
      add_scaled(total, 1.0, quads[i]);
      u64 hash = 0;
#pragma unroll
      for (u32 pair = 0; pair < 4; pair += 2) {
        const u64 low = keyed_pixel<OneLane>(float(quads[i].at[pair]), key.at[pair]);
        const u64 high = keyed_pixel<OneLane>(float(quads[i].at[pair + 1]), key.at[pair + 1]);
        if (slab.at + pair < block.pixels) hash += fingerprint_term<OneLane>(low | high << 32);
      }
      hash = warp_sum(hash);
      if (threadIdx.x % kWarp == 0) atomicAdd(fingerprints + first + i, hash);
    }
  }
  if (inside) store_quad(sums + u64(slab.number) * block.padded(), at, total);
}

constexpr u32 kSpan = 4096;  // pixels that are summed in Real

// outputs (spans, count, groups * K) = X channels^T. A warp takes K channels and kInFlight images.
// With `Centred`, X is less the image `centre`. Without, each image is taken relative to its middle
// pixel, as on the CPU, and the channels' `totals` put that back.
template <class Images, u32 K, bool Centred>
__global__ void __launch_bounds__(kThreads)
    project(Images block, const typename Images::Real* channels, u32 groups,
            const typename Images::Real* centre, const double* totals, double* outputs) {
  using Real = typename Images::Real;
  // Neighbouring blocks take the same pixels, so that only one of them waits for memory.
  const u32 group = blockIdx.x % groups, spans = divide_up(block.pixels, kSpan);
  const u32 span = blockIdx.x / groups % spans, tile = blockIdx.x / groups / spans;
  const u32 first = (tile * (kThreads / kWarp) + threadIdx.x / kWarp) * kInFlight;
  const u32 lane = threadIdx.x % kWarp, end = min(block.pixels, (span + 1) * kSpan);
  if (first >= block.count) return;
  channels += u64(group) * K * block.padded();

  Real offsets[kInFlight], sums[kInFlight][K] = {};
#pragma unroll
  for (u32 i = 0; i < kInFlight; ++i) {
    offsets[i] = Centred ? Real(0) : Real(block.image(first + i)[block.pixels / 2]);
  }
#pragma unroll 2
  for (u32 at = span * kSpan + 4 * lane; at < end; at += 4 * kWarp) {
    Quad<Real> quads[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      const Quad<Real> level = {{offsets[i], offsets[i], offsets[i], offsets[i]}};
      quads[i] = block.quad(first + i, at, Centred ? load_quad(centre, at) : level);
    }
#pragma unroll
    for (u32 j = 0; j < K; ++j) {
      const Quad<Real> weights = load_quad(channels + u64(j) * block.padded(), at);
#pragma unroll
      for (u32 i = 0; i < kInFlight; ++i) add_dot(sums[i][j], quads[i], weights);
    }
  }
#pragma unroll
  for (u32 i = 0; i < kInFlight; ++i) {
#pragma unroll
    for (u32 j = 0; j < K; ++j) {
      double sum = warp_sum(sums[i][j]);
      if (lane != j || first + i >= block.count) continue;
      if (!Centred && span == 0) sum += offsets[i] * totals[group * K + j];
      outputs[((u64(span) * block.count + first + i) * groups + group) * K + j] = sum;
    }
  }
}

// sums (slabs, groups * K, padded) = weights^T (X - centre), for weights (count, groups * K).
template <class Images, u32 K>
__global__ void __launch_bounds__(kThreads)
    back_project(Images block, u32 depth, const typename Images::Real* weights, u32 groups,
                 const typename Images::Real* centre, typename Images::Real* sums) {
  using Real = typename Images::Real;
  const u32 group = blockIdx.x % groups;
  const Slab slab(blockIdx.x / groups, depth, block.count, block.pixels);
  if (slab.at >= block.pixels) return;
  const Quad<Real> middle = load_quad(centre, slab.at);
  Quad<Real> totals[K] = {};
#pragma unroll 4
  for (u32 image = slab.begin; image < slab.end; ++image) {
    const Quad<Real> quad = block.quad(image, slab.at, middle);
    const Real* own = weights + (u64(image) * groups + group) * K;
#pragma unroll
    for (u32 j = 0; j < K; ++j) add_scaled(totals[j], own[j], quad);
  }
  sums += (u64(slab.number) * groups + group) * K * block.padded();
#pragma unroll
  for (u32 j = 0; j < K; ++j) store_quad(sums + u64(j) * block.padded(), slab.at, totals[j]);
}

// products (blocks, K, padded) = vectors (X - centre)^T (X - centre), with one trip to memory: an
// image stays in the registers of a block, `Quads` in each thread, while its weight is summed.
template <class Images, u32 K, u32 Quads, u32 Threads>
__global__ void __launch_bounds__(Threads, Threads < 512 ? 512 / Threads : 1)
    scatter_product(Images block, const typename Images::Real* vectors,
                    const typename Images::Real* centre, typename Images::Real* products) {
  using Real = typename Images::Real;
  constexpr u32 kWarps = Threads / kWarp;
  constexpr u32 kHeld = Threads > 512 ? 1 : 2;  // images; the largest blocks have few registers
  // Two sets, used in turn, so that a step needs only one barrier.
  __shared__ Real warp_dots[2][kHeld][K][kWarps];
  const u32 lane = threadIdx.x % kWarp, padded = block.padded();
  Quad<Real> sums[K][Quads] = {};
  u32 turn = 0;
  for (u32 first = blockIdx.x * kHeld; first < block.count; first += gridDim.x * kHeld, turn ^= 1) {
    Quad<Real> held[kHeld][Quads];
    Real dots[kHeld][K] = {};
    // Threads past the end read the first quad and weigh it 0: a branch would hold up the loads.
#pragma unroll
    for (u32 q = 0; q < Quads; ++q) {
      const bool inside = 4 * (q * Threads + threadIdx.x) < padded;
      const u32 at = inside ? 4 * (q * Threads + threadIdx.x) : 0;
#pragma unroll
      for (u32 i = 0; i < kHeld; ++i) {
        held[i][q] = block.quad(first + i, at, load_quad(centre, at));
#pragma unroll
        for (u32 j = 0; j < K; ++j) {
          Real dot = 0;
          add_dot(dot, held[i][q], load_quad(vectors + j * padded, at));
          dots[i][j] += inside ? dot : Real(0);
        }
      }
    }
#pragma unroll
    for (u32 i = 0; i < kHeld; ++i) {
#pragma unroll
      for (u32 j = 0; j < K; ++j) {
        const Real dot = warp_sum(first + i < block.count ? dots[i][j] : Real(0));
        if (lane == 0) warp_dots[turn][i][j][threadIdx.x / kWarp] = dot;
      }
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < kHeld; ++i) {
#pragma unroll
      for (u32 j = 0; j < K; ++j) {
        const Real weight = warp_sum(lane < kWarps ? warp_dots[turn][i][j][lane] : Real(0));
#pragma unroll
        for (u32 q = 0; q < Quads; ++q) add_scaled(sums[j][q], weight, held[i][q]);
      }
    }
  }
#pragma unroll
  for (u32 j = 0; j < K; ++j) {
#pragma unroll
    for (u32 q = 0; q < Quads; ++q) {
      const u32 at = 4 * (q * Threads + threadIdx.x);
      if (at < padded) store_quad(products + (u64(blockIdx.x) * K + j) * padded, at, sums[j][q]);
    }
  }
}

// Scales the lower triangle and copies it to the upper. A block takes a tile of 32 x 32, and turns
// it in shared memory so that both its reads and its writes run along rows.
__global__ void __launch_bounds__(kThreads) mirror(double* matrix, u32 size, double scale) {
  __shared__ double tile[kWarp][kWarp + 1];
  const u32 top = blockIdx.y * kWarp, left = blockIdx.x * kWarp, lane = threadIdx.x % kWarp;
  if (left > top) return;
  for (u32 line = threadIdx.x / kWarp; line < kWarp; line += kThreads / kWarp) {
    const u32 row = top + line, column = left + lane;
    if (row < size && column <= row) tile[line][lane] = matrix[u64(row) * size + column] *= scale;
  }
  __syncthreads();
  for (u32 line = threadIdx.x / kWarp; line < kWarp; line += kThreads / kWarp) {
    const u32 row = left + line, column = top + lane;
    if (column < size && row < column) matrix[u64(row) * size + column] = tile[lane][line];
  }
}

}  // namespace fastobs
