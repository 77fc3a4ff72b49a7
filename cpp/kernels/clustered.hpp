#pragma once

#include <cstddef>

#include "runtime/dispatch.hpp"
#include "runtime/team.hpp"
#include "shared/clusters.hpp"

// Fills `count` grids with the sum of their blobs. Each blob is exact to `reach` coarse steps on
// every level of a pyramid of grids; a reach as large as the grid gives the exact sum.
FASTOBS_KERNEL(void fill_clustered(Team& team, float* out, std::size_t count, int rows, int columns,
                                   int reach, ClusterField field, Draws draws))
