#include "plan/pipeline/simulator.h"

#include <algorithm>

#include "plan/format.h"

namespace opscope::plan {

double CellCost::duration(Pass pass) const {
  switch (pass) {
    case Pass::kForward: return forward;
    case Pass::kBackward: return backward + recompute;
    case Pass::kInputGradient: return backward + recompute - weight_gradient;
    default: return weight_gradient;
  }
}

void CellCost::add(const CellCost& other, double times) {
  forward += times * other.forward;
  backward += times * other.backward;
  weight_gradient += times * other.weight_gradient;
  recompute += times * other.recompute;
  saved += times * other.saved;
}

Simulator::Simulator(const Pipeline& pipeline) : pipeline_(pipeline), steps_(1), units_(1) {
  if (!pipeline.flaw().empty()) fail("the pipeline cannot run: {}", pipeline.flaw());
  const int cells = pipeline.cells();
  std::vector<std::vector<Task>> orders(pipeline.stages);
  std::size_t count = 1;
  for (int stage = 0; stage < pipeline.stages; ++stage) count += (orders[stage] = stage_order(pipeline, stage)).size();
  steps_.reserve(count);
  last_steps_.resize(pipeline.stages);

  // A unit's journey has 2 * cells legs, out and back. This holds the step that finished each, after the start.
  const int legs = 2 * cells + 1;
  std::vector<int> arrivals(static_cast<std::size_t>(legs) * pipeline.units(), -1);
  for (int unit = 0; unit < pipeline.units(); ++unit) arrivals[static_cast<std::size_t>(unit) * legs] = 0;
  std::vector<std::size_t> done(pipeline.stages);
  std::vector<int> last_legs(pipeline.stages);
  const auto advance = [&](int stage) {
    if (done[stage] == orders[stage].size()) return;
    const Task& task = orders[stage][done[stage]];
    const int cell = pipeline.cell_of(task.chunk, stage);
    const int leg = task.unit * legs + (task.pass == Pass::kForward ? cell + 1 : 2 * cells - cell);
    const int input = task.pass == Pass::kWeightGradient ? 0 : arrivals[leg - 1];
    if (input < 0) return;
    const bool is_sent = input > 0 && pipeline.stage_of(steps_[input].work / kPasses) != stage;
    steps_.push_back({last_steps_[stage], input, cell * kPasses + static_cast<int>(task.pass), int{is_sent}});
    units_.push_back(task.unit);
    last_steps_[stage] = static_cast<int>(steps_.size()) - 1;
    if (task.pass != Pass::kWeightGradient && !task.is_paired) arrivals[leg] = last_steps_[stage];
    if (done[stage] > 0 && orders[stage][done[stage] - 1].is_paired) arrivals[last_legs[stage]] = last_steps_[stage];
    last_legs[stage] = leg;
    ++done[stage];
  };
  // One task of each stage at a time, so that neighbouring steps rarely wait for each other in run().
  while (steps_.size() < count) {
    const std::size_t before = steps_.size();
    for (int stage = 0; stage < pipeline.stages; ++stage) advance(stage);
    if (steps_.size() == before) fail("the stages wait for each other with {} micro-batches", pipeline.micro_batches);
  }
  durations_.resize(static_cast<std::size_t>(cells) * kPasses);
  ends_.resize(count);
}

double Simulator::run(std::span<const CellCost> cells, double send) {
  send_ = send;
  const double share = 1.0 / pipeline_.splits;
  for (std::size_t work = 0; work < durations_.size(); ++work) {
    durations_[work] = share * cells[work / kPasses].duration(static_cast<Pass>(work % kPasses));
  }
  const double delays[] = {0, send};
  for (std::size_t index = 1; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    ends_[index] = std::max(ends_[step.previous], ends_[step.input] + delays[step.is_sent]) + durations_[step.work];
  }
  double end = 0;
  for (const int last : last_steps_) end = std::max(end, ends_[last]);
  return end;
}

Bubble Simulator::bubble(std::span<const CellCost> cells, double send) {
  const auto idle = [&](std::span<const CellCost> costs, double delay) {
    double work = 0;
    for (const CellCost& cost : costs) work += cost.total();
    return run(costs, delay) - work * pipeline_.micro_batches / pipeline_.stages;
  };
  std::vector<CellCost> plain(cells.begin(), cells.end());
  CellCost mean;
  for (CellCost& cost : plain) {
    cost.recompute = 0;
    mean.add(cost, 1.0 / pipeline_.cells());
  }
  const double when_equal = idle(std::vector(cells.size(), mean), 0);
  const double when_plain = idle(plain, 0);
  const double when_instant = idle(cells, 0);
  return {when_equal, when_plain - when_equal, when_instant - when_plain, idle(cells, send) - when_instant};
}

std::vector<TimedTask> Simulator::timeline() const {
  std::vector<TimedTask> tasks;
  for (std::size_t index = 1; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    const int cell = step.work / kPasses;
    const Task task{static_cast<Pass>(step.work % kPasses), cell / pipeline_.stages, units_[index]};
    const double start = std::max(ends_[step.previous], ends_[step.input] + step.is_sent * send_);
    tasks.push_back({task, pipeline_.stage_of(cell), start, ends_[index]});
  }
  return tasks;
}

std::vector<double> Simulator::critical_path() const {
  std::vector<double> visits(durations_.size());
  int index = *std::ranges::max_element(last_steps_, {}, [&](int step) { return ends_[step]; });
  while (index > 0) {
    const Step& step = steps_[index];
    visits[step.work] += 1.0 / pipeline_.splits;
    index = ends_[step.previous] >= ends_[step.input] + step.is_sent * send_ ? step.previous : step.input;
  }
  return visits;
}

double end_time_bound(const Pipeline& pipeline, std::span<const CellCost> cells, double send) {
  // A stage may end on a weight gradient, for which nobody waits.
  const bool drains = !pipeline.defers_weight_gradients();
  double bound = 0;
  double ramps = 0;
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    bound = std::max(bound, ramps + busy_time(pipeline, cells, stage));
    ramps += (drains ? cells[stage].total() : cells[stage].forward) / pipeline.splits + (drains ? 2 : 1) * send;
  }
  return bound;
}

double busy_time(const Pipeline& pipeline, std::span<const CellCost> cells, int stage) {
  double time = 0;
  for (int chunk = 0; chunk < pipeline.chunks; ++chunk) time += cells[pipeline.cell_of(chunk, stage)].total();
  return time * pipeline.micro_batches;
}

double saved_at(const LiveSet& moment, const Pipeline& pipeline, std::span<const CellCost> cells, int stage) {
  double saved = 0;
  for (int chunk = 0; chunk < pipeline.chunks; ++chunk)
    saved += moment[chunk] * cells[pipeline.cell_of(chunk, stage)].saved;
  return saved;
}

const LiveSet& fullest_moment(std::span<const LiveSet> moments, const Pipeline& pipeline,
                              std::span<const CellCost> cells, int stage) {
  const LiveSet* fullest = &moments.front();
  double most = -1;
  for (const LiveSet& moment : moments) {
    if (const double saved = saved_at(moment, pipeline, cells, stage); saved > most) {
      most = saved;
      fullest = &moment;
    }
  }
  return *fullest;
}

}  // namespace opscope::plan
