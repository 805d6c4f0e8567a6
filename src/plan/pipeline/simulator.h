// Plays a pipeline schedule through: a task starts once its stage is free and its input has arrived.
#pragma once

#include <span>
#include <vector>

#include "plan/pipeline/schedule.h"

namespace opscope::plan {

// What one micro-batch costs in a cell, in any one unit of time and of memory.
struct CellCost {
  double forward = 0;
  double backward = 0;
  double weight_gradient = 0;  // the part of `backward` that can wait
  double recompute = 0;        // on top of `backward`
  double saved = 0;            // held from the forward until the backward is complete

  double total() const { return forward + backward + recompute; }
  double duration(Pass pass) const;
  void add(const CellCost& other, double times);
};

struct TimedTask {
  Task task;
  int stage = 0;
  double start = 0;
  double end = 0;
};

// The mean stage's idle time, by cause. Each is what that cause adds to those before it.
struct Bubble {
  double schedule = 0;  // with equal cells
  double imbalance = 0;
  double recompute = 0;
  double communication = 0;
};

class Simulator {
 public:
  // Throws Error if the pipeline has a flaw.
  explicit Simulator(const Pipeline& pipeline);

  // The end time. `send` is how long a tensor takes to reach another stage.
  double run(std::span<const CellCost> cells, double send);

  Bubble bubble(std::span<const CellCost> cells, double send);

  // Of the last run, each stage's in order.
  std::vector<TimedTask> timeline() const;

  // How many times the chain of tasks that decided the last run passes each cell: [cell * kPasses + pass].
  std::vector<double> critical_path() const;

  std::size_t tasks() const { return steps_.size() - 1; }

 private:
  // Steps are sorted so that those they wait for come first. Step 0 is the start.
  struct Step {
    int previous = 0;  // on the same stage
    int input = 0;
    int work = 0;  // cell * kPasses + pass
    int is_sent = 0;
  };

  Pipeline pipeline_;
  std::vector<Step> steps_;
  std::vector<int> units_;
  std::vector<int> last_steps_;
  std::vector<double> durations_;
  std::vector<double> ends_;
  double send_ = 0;
};

// No run ends sooner: a stage waits for its first input, does all its work, and its last gradient travels back.
double end_time_bound(const Pipeline& pipeline, std::span<const CellCost> cells, double send);

// What a stage does for all micro-batches.
double busy_time(const Pipeline& pipeline, std::span<const CellCost> cells, int stage);

// The saved memory of a stage at one moment, and the moment at which that is most.
double saved_at(const LiveSet& moment, const Pipeline& pipeline, std::span<const CellCost> cells, int stage);
const LiveSet& fullest_moment(std::span<const LiveSet> moments, const Pipeline& pipeline,
                              std::span<const CellCost> cells, int stage);

}  // namespace opscope::plan
