// The clustered lumpy background: a Poisson number of clusters, each a Poisson number of blobs.
#pragma once

#include "shared/normal.hpp"
#include "shared/philox.hpp"

namespace fastobs {

// Places are in steps of the grid that is being filled, from its first point.
struct Cluster {
  float x, y;
  float across_x, across_y;  // along its blobs' short axis, of length `stretch`
  u32 blobs;
};

struct ClusterField {
  CountTable clusters, blobs;
  float left, top, width, height;  // where the clusters' centres lie
  float spread;                    // the sd of a blob's offset from its cluster's centre
  float steepness;                 // α over the long half-axis
  float stretch;                   // sqrt((long / short half-axis)² - 1)
  float beta;

  // Each cluster has its own range of counters: two for itself, then one for every two blobs.
  static constexpr u32 kClusterShift = 12;
  static FASTOBS_SHARED u32 counter(u32 cluster, u32 step) {
    return ((cluster + 1) << kClusterShift) + step;
  }
  static FASTOBS_SHARED u32 pair_counter(u32 cluster, u32 pair) {
    return counter(cluster, pair + 2);
  }

  FASTOBS_SHARED u32 count(const Draws& draws, u64 image) const {
    u32 words[4];
    draws.words_at(image, 0, words);
    return clusters.draw(words[0]);
  }

  FASTOBS_SHARED Cluster cluster(const Draws& draws, u64 image, u32 index) const {
    u32 words[4], turn[4];
    draws.words_at(image, counter(index, 0), words);
    draws.words_at(image, counter(index, 1), turn);
    // A pair of normal values points in a uniform direction. This first word makes its length 1.
    turn[0] = 0x9b4597e3u;
    float direction[4];
    normals_from_words<OneLane>(turn, direction);
    return {left + uniform<OneLane>(words[0]) * width, top + uniform<OneLane>(words[1]) * height,
            direction[0] * stretch, direction[1] * stretch, blobs.draw(words[2])};
  }

  // Turns the words of a pair's counter into x, y of its first blob and x, y of its second.
  template <class Lanes>
  FASTOBS_SHARED void place_pair(const Cluster& cluster, const typename Lanes::Word (&words)[4],
                                 typename Lanes::Float (&places)[4]) const {
    normals_from_words<Lanes>(words, places);
    for (int i = 0; i < 4; ++i) places[i] = places[i] * spread + (i % 2 ? cluster.y : cluster.x);
  }

  // α r^β / L over `steepness`, where r/L is the length of the offset in units of the half-axes.
  // `Lanes` also has inverse_root. `Root` says that β is 0.5, which needs no logarithm.
  template <class Lanes, bool Root>
  FASTOBS_SHARED typename Lanes::Float depth(typename Lanes::Float dx, typename Lanes::Float dy,
                                             float across_x, float across_y) const {
    const auto squared = dx * dx + (dy * dy + 1e-20f);
    const auto sideways = dx * across_x + dy * across_y;
    const auto stretched = sideways * sideways + squared;
    if constexpr (Root) {
      return Lanes::square_root(stretched * Lanes::inverse_root(squared));
    } else {
      const auto power = exp_minus<Lanes>(minus_two_log<Lanes>(squared) * (0.25f * (beta - 1.0f)));
      return Lanes::square_root(stretched) * power;
    }
  }

  // The blob itself. `Lanes` also has two_to, for powers of at most 0.
  template <class Lanes>
  FASTOBS_SHARED typename Lanes::Float blob(typename Lanes::Float depth) const {
    return Lanes::two_to(depth * (steepness * -1.44269504f));
  }
};

}  // namespace fastobs
