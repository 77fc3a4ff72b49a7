// Kernels that read a block X of images, one a row. Results do not depend on the thread count.
#pragma once

#include "kernels/block.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/lanes.hpp"

// The sum of the images, and each one's fingerprint under `keys` (pixels, rounded up to even).
FASTOBS_KERNEL(void summarize(Team& team, const Block& block, const u32* keys, double* sums,
                              u64* fingerprints))
// outputs (count, k) = X channels^T
FASTOBS_KERNEL(void project(Team& team, const Block& block, const double* channels, std::size_t k,
                            double* outputs))
// products (k, pixels) = vectors (X - centre)^T (X - centre) for k of 1 or 2, in one pass over X.
// The centre must be exact in the block's Real type.
FASTOBS_KERNEL(void scatter_product(Team& team, const Block& block, const double* centre,
                                    const double* vectors, std::size_t k, double* products))
// The lower triangle of total (pixels, pixels) += (X - centre)^T (X - centre)
FASTOBS_KERNEL(void add_scatter(Team& team, const Block& block, const double* centre,
                                double* total))
// Scales the lower triangle of a square matrix, and copies it to the upper.
FASTOBS_KERNEL(void mirror(Team& team, double* matrix, std::size_t size, double scale))
