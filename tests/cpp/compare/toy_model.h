// The program that most tests compare with a variant of itself.
#pragma once

#include <cmath>

#include "analysis/compare_runs/compare_dumps.h"
#include "analysis/compare_runs/compare_process.h"
#include "compare/synthetic_run.h"

namespace opscope::synthetic {

using Activation = std::function<Tensor(SyntheticRun&, const Tensor&)>;

inline Tensor plain_activation(SyntheticRun& run, const Tensor& x) { return run.mul(run.tanh(x), 0.5); }

struct Toy {
  DType dtype = DType::kFloat32;
  Activation activation = plain_activation;  // of the second block
  std::string blocks = "blocks";
  double loss_scale = 1;
  double lr = 0.01;
  int first_batch = 0;
  int steps = 2;

  void train(SyntheticRun& run) const {
    for (int step = 0; step < steps; ++step) {
      Tensor x = run.input({8, 16}, first_batch + step);
      for (const int index : {0, 1, 2}) {
        x = run.module(blocks + "." + std::to_string(index), [&] {
          const Tensor hidden = run.linear("up", x, 32);
          return run.add(x,
                         run.linear("down", index == 1 ? activation(run, hidden) : plain_activation(run, hidden), 16));
        });
      }
      const Tensor loss = run.mean_square(x);
      run.backward(loss_scale == 1 ? loss : run.mul(loss, loss_scale));
      if (loss_scale != 1) run.unscale(loss_scale);
      run.sgd({.lr = lr});
    }
  }

  SharedTrace recording() const {
    SyntheticRun run(dtype);
    train(run);
    return run.finish();
  }

  SharedTrace dump() const {
    SyntheticRun run(dtype);
    train(run);
    return run.finish_as_dump();
  }
};

// The same line with another number.
inline Activation scaled_by(double factor) {
  return [factor](SyntheticRun& run, const Tensor& x) { return run.mul(run.tanh(x), factor); };
}

inline Comparison compared(const SharedTrace& reference, const SharedTrace& candidate,
                           const CompareOptions& options = {}) {
  if (reference->is_dump() || candidate->is_dump()) return compare_dumps(reference, candidate, "rank 0", options);
  StepWindows theirs(reference, summaries_of(*reference));
  StepWindows ours(candidate, summaries_of(*candidate));
  return compare_process(theirs, ours, "rank 0", options, false, {});
}

// One line of a dump.
struct Logged {
  std::string op;
  double size = 1;  // its extremes are this and its negative
  Phase phase = Phase::kForward;
  DType dtype = DType::kFloat32;
  std::int64_t count = 64;
  std::string tensor;
  std::string device = "cpu";
};

inline SharedTrace dump_of(const std::vector<Logged>& lines) {
  TraceBuilder builder("synthetic", "", 0);
  for (const Logged& line : lines) {
    const Digest digest{.count = static_cast<std::uint64_t>(line.count),
                        .pos_inf = std::isinf(line.size) ? 1U : 0U,
                        .min = std::isinf(line.size) ? 0 : -line.size,
                        .max = line.size,
                        .rms = kNotDumped};
    const Port outputs[] = {
        {builder.add_value({line.tensor, line.dtype, line.device, {&line.count, 1}, digest}, true)}};
    builder.add_op({.type = builder.op_type(line.op, {}), .phase = line.phase, .outputs = outputs});
  }
  return std::make_shared<const Trace>(std::move(builder).finish());
}

}  // namespace opscope::synthetic
