// The layers of scnn and mcnn, forward and backward. A vector's lanes hold different images, so
// every layer is the same arithmetic in each lane, whatever the images' size.
// Sums come back as one part a task, so that results do not depend on the thread count.
#pragma once

#include <cstddef>

#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/lanes.hpp"

namespace fastobs {

// (groups, channels, rows, columns, lanes), aligned. Lanes past the last image are padding.
struct Stack {
  float* data;
  std::size_t groups, channels, rows, columns;

  std::size_t features() const { return channels * rows * columns; }
};

// Convolution and batch norm folded together, leaky ReLU, a 2 x 2 maximum, and dropout.
struct FirstBlock {
  const float* filters;  // (channels, 5): the four weights, then the shift
  float slope, dropout;
  const u32* keys;  // (groups, lanes): each image's dropout pattern
};

struct AdamStep {
  float *mean, *square;  // the running moments, laid out like the weights
  float beta1, beta2, epsilon;
  float step_size, square_correction;  // rate / (1 - beta1^t) and 1 / sqrt(1 - beta2^t)
};

constexpr std::size_t kChannelTile = 4;  // channel counts are multiples of this
constexpr std::size_t kBandRows = 16;    // the rows of one task of a convolution
constexpr std::size_t kHiddenUnits = 128;
constexpr std::size_t kDenseRange = 4096;  // the features of one task of the dense layer

}  // namespace fastobs

FASTOBS_KERNEL(std::size_t stack_lanes())

// sums (groups, 5, 4): over the 2 x 2 patches p, the sums of p p^T and then of p.
FASTOBS_KERNEL(void patch_moments(Team& team, Stack images, double* sums))
FASTOBS_KERNEL(void first_forward(Team& team, Stack images, FirstBlock block, Stack out))
// sums (groups, channels, 5): the gradient of the filters.
FASTOBS_KERNEL(void first_backward(Team& team, Stack images, FirstBlock block, Stack gradient,
                                   double* sums))

// weights (outputs, inputs, 2, 2). sums (groups, bands, outputs, 2): of out and of its square.
FASTOBS_KERNEL(void convolve(Team& team, Stack in, const float* weights, std::size_t count,
                             Stack out, double* sums))
// Takes the gradients of `out` and of its sums (outputs, 2), and replaces `in` by its own.
// flipped (inputs, outputs, 2, 2) is the weights turned half round; sums (groups, bands, inputs,
// outputs, 2, 2) is its gradient.
FASTOBS_KERNEL(void convolve_backward(Team& team, Stack in, const float* flipped, std::size_t count,
                                      Stack out, Stack gradient, const float* sums_gradient,
                                      double* sums))

// Scale and shift by affine (channels, 2), leaky ReLU, and a 4 x 4 maximum.
FASTOBS_KERNEL(void pool(Team& team, Stack in, const float* affine, float slope, Stack out))
// sums (groups, channels, 2): the gradient of affine.
FASTOBS_KERNEL(void pool_backward(Team& team, Stack in, const float* affine, float slope,
                                  Stack gradient, Stack in_gradient, double* sums))

// weights (features, units). sums (ranges, groups * lanes, units): the layer's output.
FASTOBS_KERNEL(void dense(Team& team, Stack in, const float* weights, std::size_t count,
                          float* sums))
// Replaces `in` by its gradient and takes Adam's step, in one pass over the weights. The output's
// gradient comes twice: by_image (count, units), and by_unit as a stack of 1 x 1 images.
FASTOBS_KERNEL(void dense_backward(Team& team, Stack in, float* weights, std::size_t count,
                                   const float* by_image, Stack by_unit, AdamStep adam))
