// An image's random words and normal values, a vector at a time.
#pragma once

#include "kernels/simd.hpp"
#include "shared/normal.hpp"
#include "shared/philox.hpp"

namespace fastobs::FASTOBS_ISA {

// The four words of each of Groups * kLanes<u32> consecutive counters.
template <int Groups>
FASTOBS_SHARED void vector_words(const Draws& draws, u64 image, u32 position,
                                 Vector<u32> (&words)[Groups][4]) {
  Vector<u64> counters[2 * Groups][4];
  for (int half = 0; half < 2 * Groups; ++half) {
    const u64 start = position + half / 2 * kLanes<u32> + half % 2;
    draws.set_counter(counters[half], image, lane_numbers<u64>() * 2 + start);
  }
  philox<VectorLanes>(counters, draws.seed);
  for (int group = 0; group < Groups; ++group) {
    for (int i = 0; i < 4; ++i) {
      words[group][i] = Vector<u32>((counters[2 * group][i] & 0xffffffffull) |
                                    (counters[2 * group + 1][i] << 32));
    }
  }
}

// Calls body(at, count, normals) on every vector of an image's first `pixels` normal values.
template <class Body>
FASTOBS_SHARED void for_normals(const Draws& draws, u64 image, size_t pixels, Body body) {
  constexpr int kGroups = 2;
  constexpr size_t kStep = kGroups * kLanes<u32>, kBatch = 8 * kRunCounters;
  const size_t counters = (pixels + kRunPixels - 1) / kRunPixels * kRunCounters;
  // Two short loops, as one long chain of dependent instructions would leave the core idle.
  for (size_t first = 0; first < counters; first += kBatch) {
    const size_t count = counters - first < kBatch ? counters - first : kBatch;
    Vector<u32> words[kBatch / kStep][kGroups][4];
    for (size_t done = 0; done < count; done += kStep) {
      vector_words(draws, image, u32(first + done), words[done / kStep]);
    }
    for (size_t done = 0; done < count; done += kLanes<u32>) {
      Vector<float> normals[4];
      normals_from_words<VectorLanes>(words[done / kStep][done / kLanes<u32> % kGroups], normals);
      const size_t counter = first + done;
      const size_t start = counter / kRunCounters * kRunPixels + counter % kRunCounters;
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) {
        const size_t at = start + i * kRunCounters;
        if (__builtin_expect(at + kLanes<float> <= pixels, 1)) {
          body(at, kLanes<float>, normals[i]);
        } else if (at < pixels) {
          body(at, pixels - at, normals[i]);
        }
      }
    }
  }
}

}  // namespace fastobs::FASTOBS_ISA
