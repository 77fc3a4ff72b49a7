// Kernels that make images. Each pixel is stored once, and never read back.
#include "cuda/common.cuh"
#include "shared/lumps.hpp"
#include "shared/normal.hpp"

namespace fastobs {

// A thread makes a patch: the 16 pixels of four consecutive counters, which are four quads.
constexpr u32 kPatchPixels = 16, kPatchesInRun = kRunPixels / kPatchPixels;
using Patch = Quad<float>[4];

FASTOBS_SHARED u32 quad_start(u32 patch, u32 quad) {
  return patch / kPatchesInRun * kRunPixels + patch % kPatchesInRun * 4 + quad * kRunCounters;
}

// What is added to a background as it is stored.
struct Finish {
  const float* signals;  // a table of whole images, or null
  const int* choices;    // each image's row of that table
  Draws noise;
  float noise_sd;

  template <bool Aligned>
  FASTOBS_SHARED void store(float* out, u64 image, u32 pixels, u32 patch, Patch& values) const {
    if (signals) {
      const float* signal = signals + u64(choices[image]) * pixels;
#pragma unroll
      for (u32 quad = 0; quad < 4; ++quad) {
        if (quad_start(patch, quad) >= pixels) continue;
        const Quad<float> added = load_quad<Aligned>(signal, quad_start(patch, quad), pixels);
#pragma unroll
        for (u32 i = 0; i < 4; ++i) values[quad].at[i] += added.at[i];
      }
    }
    if (noise_sd != 0) {
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        u32 words[4];
        float normals[4];
        noise.words_at(image, 4 * patch + i, words);
        normals_from_words<OneLane>(words, normals);
#pragma unroll
        for (u32 quad = 0; quad < 4; ++quad) values[quad].at[i] += normals[quad] * noise_sd;
      }
    }
#pragma unroll
    for (u32 quad = 0; quad < 4; ++quad) {
      const u32 at = quad_start(patch, quad);
      if (at < pixels) store_quad<Aligned>(out + image * pixels, at, values[quad], pixels);
    }
  }
};

// A thread for each four words of each image.
__global__ void fill_words(u32* out, u64 count, u32 words, Draws draws) {
  const u32 counters = divide_up(words, 4);
  const u64 image = thread_number() / counters;
  const u32 counter = thread_number() % counters;
  if (image >= count) return;
  Quad<u32> quad;
  draws.words_at(image, counter, quad.at);
  store_quad<false>(out + image * words, 4 * counter, quad, words);
}

// A thread for each patch of each image. With `keep`, adds to the backgrounds that are in `out`.
template <bool Aligned>
__global__ void finish_images(float* out, u64 count, u32 pixels, bool keep, Finish finish) {
  const u32 patches = divide_up(pixels, kRunPixels) * kPatchesInRun;
  const u64 image = thread_number() / patches;
  const u32 patch = thread_number() % patches;
  if (image >= count) return;
  Patch values = {};
#pragma unroll
  for (u32 quad = 0; quad < 4; ++quad) {
    const u32 at = quad_start(patch, quad);
    if (keep && at < pixels) values[quad] = load_quad<Aligned>(out + image * pixels, at, pixels);
  }
  finish.store<Aligned>(out, image, pixels, patch, values);
}

constexpr u32 kMostPatches = 256;  // in a tile
// Room for one lump's profiles in a tile of any shape, and for 32 in one of 64 x 64.
constexpr u32 kProfileValues = kMostPatches * kPatchPixels + 256;

// The consecutive pixels that a block makes. A lump's profile there has a value for each of the
// tile's columns, starting from that of its first pixel, and then one for each line (a row of a
// slice) that the tile touches.
struct Tile {
  u32 width, first_column, first_line, columns, lines;

  FASTOBS_SHARED Tile(u32 first, u32 size, u32 image_width)
      : width(image_width),
        first_column(first % width),
        first_line(first / width),
        columns(min(width, size)),
        lines((first_column + size - 1) / width + 1) {}

  FASTOBS_SHARED u32 stride() const { return divide_up(columns + lines, 4) * 4; }
  FASTOBS_SHARED u32 column_entry(u32 offset) const { return offset % width; }
  FASTOBS_SHARED u32 line_entry(u32 offset) const {
    return columns + (first_column + offset) / width;
  }
};

FASTOBS_SHARED void fill_profiles(float* profiles, const LumpField& field, const Tile& tile,
                                  const float (*centres)[3], u32 lumps) {
  for (u32 entry = threadIdx.x; entry < tile.columns + tile.lines; entry += blockDim.x) {
    const bool is_line = entry >= tile.columns;
    const u32 index = is_line ? tile.first_line + entry - tile.columns : tile.first_column + entry;
    const u32 side = is_line ? field.sides[1] : field.sides[0];
    const float place = float(index % side), slice = float(index / side);
    const float scale = is_line ? 1.0f : field.amplitude;
    for (u32 lump = 0; lump < lumps; ++lump) {
      float value = field.profile<OneLane>(place - centres[lump][is_line]) * scale;
      if (is_line && field.axes == 3) value *= field.profile<OneLane>(slice - centres[lump][2]);
      profiles[lump * tile.stride() + entry] = value;
    }
  }
}

// A block for each tile of each image. With `Aligned`, no quad straddles two rows.
template <bool Aligned>
__global__ void __launch_bounds__(kMostPatches)
    fill_lumpy(float* out, u32 tiles, LumpField field, Draws draws, Finish finish) {
  __shared__ Quad<float> profile_quads[kProfileValues / 4];
  __shared__ float centres[kWarp][3];
  __shared__ u32 lump_count;
  float* const profiles = reinterpret_cast<float*>(profile_quads);

  const u32 image = blockIdx.x / tiles, first_patch = blockIdx.x % tiles * blockDim.x;
  const Tile tile(first_patch * kPatchPixels, blockDim.x * kPatchPixels, field.sides[0]);
  const u32 batch = min(kWarp, kProfileValues / tile.stride());
  if (threadIdx.x == blockDim.x - 1) lump_count = field.count(draws, image);

  Patch sums = {};
  u32 done = 0;
  do {
    // Centres are drawn before the count is known, so that the two draws overlap.
    if (threadIdx.x < batch) field.centre(draws, image, done + threadIdx.x, centres[threadIdx.x]);
    __syncthreads();
    const u32 lumps = min(batch, lump_count - done);
    fill_profiles(profiles, field, tile, centres, lumps);
    __syncthreads();
    for (u32 lump = 0; lump < lumps; ++lump) {
      const float* profile = profiles + lump * tile.stride();
#pragma unroll
      for (u32 quad = 0; quad < 4; ++quad) {
        const u32 offset = quad_start(threadIdx.x, quad);
        if (Aligned) {
          const Quad<float> across = load_quad(profile, tile.column_entry(offset));
          const float weight = profile[tile.line_entry(offset)];
#pragma unroll
          for (u32 i = 0; i < 4; ++i) sums[quad].at[i] += weight * across.at[i];
        } else {
#pragma unroll
          for (u32 i = 0; i < 4; ++i) {
            sums[quad].at[i] +=
                profile[tile.line_entry(offset + i)] * profile[tile.column_entry(offset + i)];
          }
        }
      }
    }
    done += lumps;
  } while (done < lump_count);

  const u32 pixels = field.sides[0] * field.sides[1] * field.sides[2];
  finish.store<Aligned>(out, image, pixels, first_patch + threadIdx.x, sums);
}

}  // namespace fastobs
