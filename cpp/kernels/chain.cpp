// Metropolis-Hastings with parallel tempering. A lump that fits is never removed at the true noise
// level, so the number of lumps changes in the hotter replicas, whose states then drift down.
#include "kernels/chain.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/chain_draws.hpp"

namespace fastobs::FASTOBS_ISA {
namespace {

using Floats = Vector<float>;
using Place = std::array<u32, 2>;
constexpr size_t kWidth = kLanes<float>, kRows = ChainModel::kRowMultiple;

// The log of a mean of exponentials, without overflow.
class LogMean {
 public:
  void add(double value) {
    const double smaller = std::exp(-std::abs(value - largest_));
    total_ = value > largest_ ? total_ * smaller + 1 : total_ + smaller;
    largest_ = std::max(largest_, value);
    ++count_;
  }
  double value() const { return largest_ + std::log(total_ / count_); }

 private:
  double largest_ = std::numeric_limits<double>::lowest(), total_ = 0, count_ = 0;
};

struct Replica {
  std::vector<Place> lumps;
  float* residuals[2];  // the image less its lumps; and room for a proposal
  size_t current;       // which is which
  float misfit;         // the residual's squared norm
};

struct Move {
  Place lumps[4];    // those that go, then those that come
  u32 which[2];      // where those that go are in the replica's list
  float first_sign;  // 1 if the first lump goes, -1 if it comes
  float allowance;
  float misfit;
};

struct Level {
  Replica replica;
  float power, stride;
  Move move;
};

// Each kind of step is planned for all levels, then computed, then decided. One step is a long
// run of dependent instructions, and this lets the processor overlap several.
class Chain {
 public:
  Chain(const ChainModel& model, const float* image, const Draws& draws)
      : model_(model),
        size_(model.sides[0] * model.sides[1]),
        image_(image),
        draws_(draws),
        memory_(2 * model.levels * size_ / kWidth),
        levels_(model.levels) {
    float* memory = reinterpret_cast<float*>(memory_.data());
    for (Level& level : levels_) {
      level.replica = {{}, {memory, memory + size_}, 0, 0};
      memory += 2 * size_;
    }
  }

  // Every replica starts at the hottest level and cools to its own.
  void warm_up(size_t lumps, size_t sweeps, size_t steps) {
    for (Level& level : levels_) {
      for (size_t i = 0; i < lumps; ++i) level.replica.lumps.push_back(anywhere(draws_.next()));
    }
    refresh();
    const float hottest = model_.powers[model_.levels - 1];
    for (size_t done = 1; done <= sweeps; ++done) {
      const float remaining = std::max(0.0f, 1 - 1.25f * done / sweeps);
      const float coldest = std::pow(hottest, std::sqrt(remaining));
      first_hot_ = 0;
      for (size_t i = 0; i < model_.levels; ++i) {
        levels_[i].power = std::min(model_.powers[i], coldest);
        levels_[i].stride = model_.stride / std::sqrt(levels_[i].power);
        first_hot_ += levels_[i].power > 4 * hottest;
      }
      sweep(steps);
    }
  }

  void sweep(size_t steps) {
    const size_t count = model_.levels;
    for (size_t step = 0; step < steps; ++step) {
      // Lumps rarely come or go at the cold levels, which therefore rarely try.
      const size_t shifting = step == 1 && sweeps_ % 4 == 0 ? 0 : step % 2 ? first_hot_ : count;
      if (step % 4 == 2 || step % 8 == 7) {
        shift<2>(shifting, step % 8 == 6 ? 4.0f : 2.0f);
      } else {
        shift<1>(shifting, step % 8 == 4 ? 3.0f : 1.0f);
      }
      add_or_remove(shifting);
    }
    // Even and odd pairs alternate, so a state keeps its direction along the levels.
    for (size_t i = sweeps_++ % 2; i + 1 < count; i += 2) {
      Level &colder = levels_[i], &hotter = levels_[i + 1];
      const float rise = hotter.replica.misfit - colder.replica.misfit;
      if ((colder.power - hotter.power) * rise < draws_.next().allowance) {
        std::swap(colder.replica, hotter.replica);
      }
    }
    if (sweeps_ % 256 == 0) refresh();
  }

  // The log of the known-background ratio, averaged over the signals.
  double log_ratio(const double* offsets) const {
    const Replica& cold = levels_[0].replica;
    const float* residual = cold.residuals[cold.current];
    LogMean mean;
    for (size_t shape = 0; shape < model_.shapes; ++shape) {
      const float* signal = model_.signals + shape * size_;
      Floats sums{};
      for (size_t at = 0; at < size_; at += kWidth) {
        sums += load<float>(signal + at) * load<float>(residual + at);
      }
      const double value = offsets[shape] + sum_lanes<float>(sums);
      if (model_.shapes == 1) return value;
      mean.add(value);
    }
    return mean.value();
  }

 private:
  Place anywhere(const StepDraws::Step& step) const {
    return {below(model_.places[0], step.words[0]), below(model_.places[1], step.words[1])};
  }

  // Writes the residual that the level's move would leave, and notes its misfit.
  template <size_t Count>
  FASTOBS_SHARED void propose(Level& level) const {
    const size_t rows = model_.sides[0], columns = model_.sides[1];
    const float* from = level.replica.residuals[level.replica.current];
    Floats* to = reinterpret_cast<Floats*>(level.replica.residuals[level.replica.current ^ 1]);
    const float *down[Count], *across[Count];
    for (size_t i = 0; i < Count; ++i) {
      down[i] = model_.profiles[0] + level.move.lumps[i][0] * rows;
      across[i] = model_.profiles[1] + level.move.lumps[i][1] * columns;
    }
    Floats sums[kRows] = {};
    for (size_t column = 0; column < columns; column += kWidth) {
      Floats profiles[Count];
      for (size_t i = 0; i < Count; ++i) profiles[i] = load<float>(across[i] + column);
      if (Count == 1) profiles[0] *= level.move.first_sign;
      for (size_t row = 0; row < rows; row += kRows) {
#pragma GCC unroll 4
        for (size_t r = 0; r < kRows; ++r, from += kWidth) {
          Floats value = load<float>(from);
#pragma GCC unroll 4
          for (size_t i = 0; i < Count; ++i) {
            const Floats lump = down[i][row + r] * profiles[i];
            value = 2 * i < Count ? value + lump : value - lump;
          }
          *to++ = value;
          sums[r] += value * value;
        }
      }
    }
    level.move.misfit = sum_lanes<float>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  // At the levels before `end`, moves one lump; or two in opposite directions, which changes
  // little where they overlap.
  template <size_t Count>
  void shift(size_t end, float reach) {
    for (size_t at = 0; at < end; ++at) {
      auto& [replica, power, stride, move] = levels_[at];
      const StepDraws::Step step = draws_.next();
      const u32 count = u32(replica.lumps.size());
      if (count < Count) continue;
      move.allowance = step.allowance;
      move.which[0] = below(count, step.choice);
      move.which[1] = below(count - 1, step.choice * count);
      move.which[1] += move.which[1] >= move.which[0];
      for (size_t axis = 0; axis < 2; ++axis) {
        const int places = model_.places[axis], most = std::min(int(stride * reach), places - 1);
        const int offset = int(below(2 * most + 1, step.words[axis])) - most;
        for (size_t i = 0; i < Count; ++i) {
          const int old = move.lumps[i][axis] = replica.lumps[move.which[i]][axis];
          // Wrapping round keeps the proposal symmetric, and needs no branch.
          const int moved = i == 0 ? old + offset : old - offset;
          move.lumps[Count + i][axis] = moved + ((moved < 0) - (moved >= places)) * places;
        }
      }
    }
    for (size_t at = 0; at < end; ++at) {
      if (levels_[at].replica.lumps.size() >= Count) propose<2 * Count>(levels_[at]);
    }
    for (size_t at = 0; at < end; ++at) {
      auto& [replica, power, stride, move] = levels_[at];
      if (replica.lumps.size() < Count) continue;
      const float misfits[2] = {replica.misfit, move.misfit};
      const size_t passes = power * (move.misfit - replica.misfit) < move.allowance;
      for (size_t i = 0; i < Count; ++i) {
        const Place& place = move.lumps[passes * Count + i];
        for (size_t axis = 0; axis < 2; ++axis) replica.lumps[move.which[i]][axis] = place[axis];
      }
      replica.misfit = misfits[passes];
      replica.current ^= passes;
    }
  }

  // At the levels from `begin`, adds a lump anywhere or removes any one, with equal chances.
  void add_or_remove(size_t begin) {
    for (size_t at = begin; at < model_.levels; ++at) {
      auto& [replica, power, stride, move] = levels_[at];
      const StepDraws::Step step = draws_.next();
      const u32 count = u32(replica.lumps.size()), removing = step.choice & 1;
      move.which[0] = below(count, step.choice);
      const Place places[2] = {anywhere(step), count ? replica.lumps[move.which[0]] : Place{}};
      move.lumps[0] = places[removing];
      move.first_sign = 2.0f * removing - 1;
      // The Poisson prior's odds of n lumps against n - 1 are mean / n.
      move.allowance = step.allowance + move.first_sign * prior_cost(count + 1 - removing);
    }
    for (size_t at = begin; at < model_.levels; ++at) propose<1>(levels_[at]);
    for (size_t at = begin; at < model_.levels; ++at) {
      auto& [replica, power, stride, move] = levels_[at];
      if (!(power * (move.misfit - replica.misfit) < move.allowance)) continue;
      if (move.first_sign < 0) {
        replica.lumps.push_back(move.lumps[0]);
      } else {
        replica.lumps[move.which[0]] = replica.lumps.back();
        replica.lumps.pop_back();
      }
      replica.misfit = move.misfit;
      replica.current ^= 1;
    }
  }

  // 2 ln(count / mean count). For 0 it forbids removing a lump that is not there.
  FASTOBS_SHARED float prior_cost(size_t count) {
    while (prior_costs_.size() <= count) {
      prior_costs_.push_back(2 * std::log(prior_costs_.size() / model_.mean_count));
    }
    return prior_costs_[count];
  }

  // Rebuilds the residuals, so that rounding errors do not add up.
  void refresh() {
    const float whole = std::inner_product(image_, image_ + size_, image_, 0.0f);
    for (Level& level : levels_) {
      std::copy_n(image_, size_, level.replica.residuals[level.replica.current]);
      level.move.misfit = whole;
      level.move.first_sign = -1;
      for (const Place& lump : level.replica.lumps) {
        level.move.lumps[0] = lump;
        propose<1>(level);
        level.replica.current ^= 1;
      }
      level.replica.misfit = level.move.misfit;
    }
  }

  const ChainModel model_;
  const size_t size_;
  const float* const image_;
  StepDraws draws_;
  std::vector<Floats> memory_;
  std::vector<Level> levels_;  // from cold to hot
  std::vector<float> prior_costs_{-std::numeric_limits<float>::infinity()};
  size_t first_hot_ = 0, sweeps_ = 0;
};

// Reorders matrices into strips one vector wide, the order in which a proposal goes through them.
std::vector<float> in_strips(const float* matrices, size_t count, const size_t (&sides)[2]) {
  std::vector<float> strips;
  for (size_t i = 0; i < count; ++i, matrices += sides[0] * sides[1]) {
    for (size_t column = 0; column < sides[1]; column += kWidth) {
      for (size_t row = 0; row < sides[0]; ++row) {
        const float* start = matrices + row * sides[1] + column;
        strips.insert(strips.end(), start, start + kWidth);
      }
    }
  }
  return strips;
}

}  // namespace

void run_chains(Team& team, ChainModel model, ChainJob job, double* out) {
  const std::vector<float> signals = in_strips(model.signals, model.shapes, model.sides);
  model.signals = signals.data();
  std::vector<Floats> profiles[2];  // copies that are aligned to the vectors
  for (size_t axis = 0; axis < 2; ++axis) {
    const size_t size = model.places[axis] * model.sides[axis];
    profiles[axis].resize(divide_up(size, kWidth));
    std::memcpy(profiles[axis].data(), model.profiles[axis], size * sizeof(float));
    model.profiles[axis] = reinterpret_cast<const float*>(profiles[axis].data());
  }
  team.run(job.count * job.chains, 1, [&](size_t item, size_t) {
    const size_t image = item / job.chains, number = item % job.chains;
    const std::vector<float> pixels =
        in_strips(job.images + image * model.sides[0] * model.sides[1], 1, model.sides);
    Chain chain(model, pixels.data(), Draws{job.seed, job.keys[image] >> 2, 0, u32(number)});
    // Dispersed starts: from no lumps to three times the mean count.
    const double lumps = 3.0 * model.mean_count * number / std::max<size_t>(job.chains - 1, 1);
    chain.warm_up(size_t(lumps), job.warm_sweeps, job.sweep_steps);
    for (double* half = out + 6 * item; half < out + 6 * (item + 1); half += 3) {
      LogMean mean;
      double sum = 0, squares = 0;
      for (size_t sweep = 0; sweep < job.half_sweeps; ++sweep) {
        chain.sweep(job.sweep_steps);
        const double value = chain.log_ratio(job.offsets + image * model.shapes);
        mean.add(value);
        sum += value;
        squares += value * value;
      }
      half[0] = mean.value();
      half[1] = sum / job.half_sweeps;
      half[2] = squares / job.half_sweeps;
    }
  });
}

}  // namespace fastobs::FASTOBS_ISA
