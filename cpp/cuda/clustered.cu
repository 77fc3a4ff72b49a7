// The clustered lumpy background: every blob is summed at every point.
#include "cuda/common.cuh"
#include "shared/clusters.hpp"

namespace fastobs {

struct BlobLane : OneLane {
  static FASTOBS_SHARED float inverse_root(float x) { return rsqrtf(x); }
  static FASTOBS_SHARED float square_root(float x) { return x * rsqrtf(x); }
  static FASTOBS_SHARED float two_to(float x) { return exp2f(x); }
};

// A block of 256 threads places 32 blobs of each of 16 clusters at a time, then sums them.
constexpr u32 kBatchClusters = 16, kBatchPairs = 16, kPointsOfThread = 4;

template <bool Root>
FASTOBS_SHARED void add_blobs(const ClusterField& field, const Cluster& cluster,
                              const float* places, u32 blobs, const float (&x)[kPointsOfThread],
                              const float (&y)[kPointsOfThread], float (&sums)[kPointsOfThread]) {
  for (u32 blob = 0; blob < blobs; ++blob) {
#pragma unroll
    for (u32 i = 0; i < kPointsOfThread; ++i) {
      sums[i] += field.blob<BlobLane>(
          field.depth<BlobLane, Root>(x[i] - places[2 * blob], y[i] - places[2 * blob + 1],
                                      cluster.across_x, cluster.across_y));
    }
  }
}

// A block for each tile of 1,024 consecutive points of each image.
__global__ void __launch_bounds__(kBatchClusters* kBatchPairs)
    fill_clustered(float* out, u32 tiles, u32 points, u32 columns, ClusterField field,
                   Draws draws) {
  __shared__ Cluster clusters[kBatchClusters];
  __shared__ float places[kBatchClusters][4 * kBatchPairs];

  const u32 image = blockIdx.x / tiles;
  const u32 first_point = blockIdx.x % tiles * blockDim.x * kPointsOfThread + threadIdx.x;
  float x[kPointsOfThread], y[kPointsOfThread], totals[kPointsOfThread] = {};
#pragma unroll
  for (u32 i = 0; i < kPointsOfThread; ++i) {
    const u32 point = first_point + i * blockDim.x;
    x[i] = float(point % columns), y[i] = float(point / columns);
  }

  const u32 count = field.count(draws, image);
  const u32 own = threadIdx.x / kBatchPairs, pair = threadIdx.x % kBatchPairs;
  for (u32 first = 0; first < count; first += kBatchClusters) {
    const u32 batch = min(kBatchClusters, count - first);
    if (threadIdx.x < batch)
      clusters[threadIdx.x] = field.cluster(draws, image, first + threadIdx.x);
    __syncthreads();
    u32 most = 1;  // so that every batch ends on a barrier
    for (u32 index = 0; index < batch; ++index) most = max(most, clusters[index].blobs);

    float sums[kPointsOfThread] = {};
    for (u32 done = 0; done < most; done += 2 * kBatchPairs) {
      if (own < batch) {
        u32 words[4];
        float placed[4];
        draws.words_at(image, field.pair_counter(first + own, done / 2 + pair), words);
        field.place_pair<OneLane>(clusters[own], words, placed);
#pragma unroll
        for (u32 i = 0; i < 4; ++i) places[own][4 * pair + i] = placed[i];
      }
      __syncthreads();
      for (u32 index = 0; index < batch; ++index) {
        const Cluster cluster = clusters[index];
        const u32 blobs = min(2 * kBatchPairs, max(cluster.blobs, done) - done);
        if (field.beta == 0.5f) {
          add_blobs<true>(field, cluster, places[index], blobs, x, y, sums);
        } else {
          add_blobs<false>(field, cluster, places[index], blobs, x, y, sums);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (u32 i = 0; i < kPointsOfThread; ++i) totals[i] += sums[i];
  }

#pragma unroll
  for (u32 i = 0; i < kPointsOfThread; ++i) {
    const u32 point = first_point + i * blockDim.x;
    if (point < points) out[u64(image) * points + point] = totals[i];
  }
}

}  // namespace fastobs
