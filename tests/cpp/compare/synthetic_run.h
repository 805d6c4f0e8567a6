// Makes the trace of a toy program in memory, with real numbers, digests and rows:
//
//   SyntheticRun run(DType::kBFloat16);
//   for (int step = 0; step < 3; ++step) {
//     Tensor x = run.input({4, 8}, step);
//     x = run.module("block", [&] { return run.tanh(run.linear("up", x, 16)); });
//     run.backward(run.mean_square(run.linear("head", x, 2)));
//     run.adam({.lr = 0.01});
//   }
//   const SharedTrace trace = run.finish();
//
// An op's source line is the line of C++ that asks for it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "import/trace_builder.h"
#include "trace/summary_file.h"

namespace opscope::synthetic {

using Shape = std::vector<std::int64_t>;
using Numbers = std::vector<float>;
using SharedTrace = std::shared_ptr<const Trace>;
using Line = std::source_location;

struct TensorData;
using Tensor = std::shared_ptr<TensorData>;

struct TensorData {
  Shape shape;
  Numbers numbers;  // rounded to the dtype; digests take them as float32
  DType dtype = DType::kFloat32;
  bool requires_grad = false;
  ValueId value = 0;  // its latest
  StorageId storage = 0;
  Tensor gradient;
};

// A scalar argument, or an optimizer's setting.
struct Argument {
  std::string name;
  double number = 0;
  ScalarKind kind = ScalarKind::kReal;
};
using Arguments = std::vector<Argument>;

struct OptimizerOptions {
  double lr = 0.01;
  double momentum = 0.9;  // Adam's first beta
};

// Uniform between -1 and 1, and the same on every machine.
Numbers random_numbers(const Shape& shape, std::uint64_t seed);

class SyntheticRun {
 public:
  // Inputs, parameters and optimizer state are float32. Ops give their results in `dtype`, as under autocast.
  explicit SyntheticRun(DType dtype = DType::kFloat32);

  // synthetic_run.cpp: tensors, modules and steps.
  Tensor input(const Shape& shape, int seed);
  Tensor tensor(const Shape& shape, Numbers numbers, DType dtype = DType::kFloat32);

  // These make it on the first call, and find it on later ones. Names are relative to the module that is running.
  // Without numbers, the k-th parameter of any run gets the same random ones, whatever its name.
  Tensor parameter(const std::string& name, const Shape& shape, Numbers numbers = {});
  Tensor buffer(const std::string& name, const Shape& shape, Numbers numbers);
  // The keys are "momentum_buffer", or "exp_avg", "exp_avg_sq" and "step". Without numbers, it starts as zeros.
  Tensor state(const Tensor& parameter, const std::string& key, Numbers numbers = {});

  const std::vector<std::pair<std::string, Tensor>>& parameters() const { return parameters_; }  // with their paths
  // Takes over the parameters, buffers and optimizer state of an unfinished run, except those that it has already.
  void load_checkpoint(SyntheticRun& other);

  // Any op, by torch's name and with the result that it is to have. It passes no gradient on.
  Tensor op(const std::string& name, const std::vector<Tensor>& inputs, const Shape& shape, Numbers result,
            const Arguments& arguments = {}, Line line = Line::current());
  // The same in place.
  void update(const std::string& name, const Tensor& self, const std::vector<Tensor>& others, Numbers result,
              const Arguments& arguments = {}, Line line = Line::current());

  // What it returns gets row sketches.
  Tensor module(const std::string& name, const std::function<Tensor()>& body, const std::string& type = "Block");

  void end_step(StepSignal signal = StepSignal::kManual);

  Trace& trace() { return builder_.trace(); }
  SharedTrace finish();
  SharedTrace finish_as_dump();  // with statistics alone

  // synthetic_ops.cpp: ops that pass gradients on.
  Tensor linear(const std::string& name, const Tensor& x, std::int64_t width, Line line = Line::current());  // a module
  Tensor matmul(const Tensor& x, const Tensor& matrix, Line line = Line::current());
  Tensor add(const Tensor& x, const Tensor& y, Line line = Line::current());  // of one shape
  Tensor add(const Tensor& x, double number, Line line = Line::current());
  Tensor mul(const Tensor& x, double number, Line line = Line::current());
  Tensor div(const Tensor& x, double number, Line line = Line::current());
  Tensor tanh(const Tensor& x, Line line = Line::current());
  Tensor relu(const Tensor& x, Line line = Line::current());
  Tensor cast(const Tensor& x, DType dtype, Line line = Line::current());
  Tensor mean_square(const Tensor& x, Line line = Line::current());

  // synthetic_training.cpp. Gradients add up until an optimizer has used them, which also ends the step.
  void backward(const Tensor& loss, Line line = Line::current());
  void unscale(double loss_scale, Line line = Line::current());
  void sgd(const OptimizerOptions& options = {}, Line line = Line::current());
  void adam(const OptimizerOptions& options = {}, Line line = Line::current());

 private:
  // Is given the gradient of an op's result, and returns that of one of its inputs.
  using Formula = std::function<Tensor(const Tensor& gradient, std::size_t input)>;
  struct Taped {
    OpId op = 0;
    std::vector<Tensor> inputs;
    Tensor result;
    Formula formula;
  };

  template <class Item>
  std::span<const Item> keep(const std::vector<Item>& items) {
    auto* const copy = static_cast<Item*>(trace().arena->allocate((items.size() + 1) * sizeof(Item), alignof(Item)));
    std::ranges::uninitialized_copy(items, std::span(copy, items.size()));
    return {copy, items.size()};
  }

  std::string path_of(const std::string& name) const { return path_.empty() ? name : path_ + "." + name; }
  Tensor named(Label label, const Shape& shape, Numbers numbers, const std::function<Numbers()>& otherwise);
  void add_value(TensorData& tensor, Origin origin);
  void add_op(const std::string& name, const std::vector<Tensor>& inputs, const Tensor& result,
              const Arguments& arguments, Line line);
  void add_mark(MarkKind kind, const Tensor& tensor, ValueId subject = 0);

  Tensor taped(Tensor result, std::vector<Tensor> inputs, Formula formula);
  Tensor activation(const std::string& name, const std::string& backward_name, const Tensor& x, Line line,
                    double (*function)(double), double (*slope_at_result)(double));

  void enter_node(const std::string& name, const Op& forward, NodeKey key);
  void accumulate(const Tensor& parameter, const Tensor& gradient);
  void run_optimizer(const std::string& type, const Arguments& settings,
                     const std::function<void(const Tensor& parameter)>& update_one);

  TraceBuilder builder_{"", "", 0};
  DType dtype_;
  Op place_;  // the step, phase, module and node of the next op
  std::string path_;
  StorageId storages_ = 0;
  std::map<std::pair<TextId, TextId>, Tensor> named_;  // by name and key
  std::vector<std::pair<std::string, Tensor>> parameters_;
  std::vector<Taped> tape_;
};

// Which a real run has in a file.
StoredSummaries summaries_of(const Trace& trace);

// The tensor's numbers, each as function(number, position).
Numbers mapped(const Tensor& tensor, const std::function<double(double, std::size_t)>& function);

}  // namespace opscope::synthetic
