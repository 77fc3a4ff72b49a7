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

struct NoiseLane : OneLane {
  // The Newton step of sqrtf, without its branch for the tiny and infinite values that never come.
  static FASTOBS_SHARED float square_root(float x) {
    const float inverse = rsqrtf(fmaxf(x, 1e-30f)), root = x * inverse;
    return fmaf(fmaf(-root, root, x), 0.5f * inverse, root);
  }
};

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
        normals_from_words<NoiseLane>(words, normals);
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

// The consecutive pixels that a block of `Threads` makes. A lump's profile there has an entry for
// each of the tile's columns, starting from that of its first pixel, and then one for each line (a
// row of a slice) that the tile touches. The shape is compiled in, as division is slow on a GPU.
template <u32 Columns, u32 Rows, u32 Slices, u32 Threads>
struct Tile {
  static constexpr u32 kThreads = Threads, kPixels = Threads * kPatchPixels;
  static constexpr u32 kImagePixels = Columns * Rows * Slices;
  static constexpr u32 kInImage = divide_up(kImagePixels, kPixels);
  static constexpr bool kWholeLines = kInImage == 1 || kPixels % Columns == 0;
  static constexpr u32 kColumns = Columns < kPixels ? Columns : kPixels;
  static constexpr u32 kEntries = kColumns + divide_up(kPixels, Columns) + !kWholeLines;
  static constexpr u32 kStride = divide_up(kEntries, 4) * 4;
  // The lumps whose profiles are in shared memory at once.
  static constexpr u32 kBatch = kStride <= 128 ? kWarp : divide_up(128 * kWarp, kStride);

  u32 first_column, first_line;

  FASTOBS_SHARED explicit Tile(u32 number)
      : first_column(kWholeLines ? 0 : number * kPixels % Columns),
        first_line(number * kPixels / Columns) {}

  FASTOBS_SHARED u32 column_entry(u32 offset) const { return offset % Columns; }
  FASTOBS_SHARED u32 line_entry(u32 offset) const {
    return kColumns + (first_column + offset) / Columns;
  }

  FASTOBS_SHARED void fill_profiles(float* profiles, const LumpField& field,
                                    const float (*centres)[3], u32 lumps) const {
    for (u32 entry = threadIdx.x; entry < kEntries; entry += Threads) {
      const bool is_line = entry >= kColumns;
      const u32 line = first_line + entry - kColumns;
      const float place = float(is_line ? line % Rows : (first_column + entry) % Columns);
      const float scale = is_line ? 1.0f : field.amplitude;
#pragma unroll 1
      for (u32 lump = 0; lump < lumps; ++lump) {
        float value = field.profile<OneLane>(place - centres[lump][is_line]) * scale;
        if (is_line && field.axes == 3) {
          value *= field.profile<OneLane>(float(line / Rows) - centres[lump][2]);
        }
        profiles[lump * kStride + entry] = value;
      }
    }
  }

  // With `Aligned`, no quad straddles two lines.
  template <bool Aligned>
  FASTOBS_SHARED void add_lump(Patch& sums, const float* profile) const {
#pragma unroll
    for (u32 quad = 0; quad < 4; ++quad) {
      const u32 offset = quad_start(threadIdx.x, quad);
      Quad<float> across;
      if constexpr (Aligned) across = load_quad(profile, column_entry(offset));
#pragma unroll
      for (u32 i = 0; i < 4; ++i) {
        if constexpr (!Aligned) across.at[i] = profile[column_entry(offset + i)];
        sums[quad].at[i] += profile[line_entry(Aligned ? offset : offset + i)] * across.at[i];
      }
    }
  }
};

// A block for each tile of each image.
template <class Tiles, bool Aligned>
__global__ void __launch_bounds__(Tiles::kThreads)
    fill_lumpy(float* out, LumpField field, Draws draws, Finish finish) {
  __shared__ Quad<float> profile_quads[Tiles::kBatch * Tiles::kStride / 4];
  __shared__ float centres[Tiles::kBatch][3];
  __shared__ u32 lump_count;
  float* const profiles = reinterpret_cast<float*>(profile_quads);
  const u32 image = blockIdx.x / Tiles::kInImage, number = blockIdx.x % Tiles::kInImage;
  const Tiles tile(number);
  if (threadIdx.x == Tiles::kThreads - 1) lump_count = field.count(draws, image);

  Patch sums = {};
  u32 done = 0;
  do {
    // Centres are drawn before the count is known, so that the two draws overlap.
    if (threadIdx.x < Tiles::kBatch) {
      field.centre(draws, image, done + threadIdx.x, centres[threadIdx.x]);
    }
    __syncthreads();
    const u32 lumps = min(Tiles::kBatch, lump_count - done);
    tile.fill_profiles(profiles, field, centres, lumps);
    __syncthreads();
#pragma unroll 1
    for (u32 lump = 0; lump < lumps; ++lump) {
      tile.template add_lump<Aligned>(sums, profiles + lump * Tiles::kStride);
    }
    done += lumps;
  } while (done < lump_count);

  const u32 patch = number * Tiles::kThreads + threadIdx.x;
  finish.store<Aligned>(out, image, Tiles::kImagePixels, patch, sums);
}

}  // namespace fastobs
