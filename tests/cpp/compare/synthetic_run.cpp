#include "compare/synthetic_run.h"

#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>

#include "trace/digest_codec.h"
#include "trace/model_outputs.h"

namespace opscope::synthetic {
namespace {

std::size_t count_of(const Shape& shape) {
  return static_cast<std::size_t>(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}));
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies{});
  return strides;
}

float rounded(float number, DType dtype) {
  const bool is_half = dtype == DType::kFloat16;
  if ((!is_half && dtype != DType::kBFloat16) || !std::isnormal(number)) return number;
  const float unit = std::ldexp(1.0F, is_half ? std::max(std::ilogb(number), -14) - 10 : std::ilogb(number) - 7);
  const float nearest = std::nearbyint(number / unit) * unit;
  return is_half && std::abs(nearest) > 65504 ? std::copysign(HUGE_VALF, number) : nearest;
}

}  // namespace

Numbers random_numbers(const Shape& shape, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Numbers numbers(count_of(shape));
  for (float& number : numbers) number = std::ldexp(static_cast<float>(random() >> 40), -23) - 1;
  return numbers;
}

Numbers mapped(const Tensor& tensor, const std::function<double(double, std::size_t)>& function) {
  Numbers numbers(tensor->numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(function(tensor->numbers[i], i));
  return numbers;
}

StoredSummaries summaries_of(const Trace& trace) {
  StoredSummaries summaries;
  for (const StepEnd& end : trace.step_ends) summaries.steps.push_back({.step = end.step});
  for (const Mark& mark : trace.marks) {
    if (mark.kind != MarkKind::kLoss || mark.step >= summaries.steps.size()) continue;
    std::optional<double>& loss = summaries.steps[mark.step].loss;
    loss = loss.value_or(0) + trace.digest(*trace.find_value(mark.value)).value_or(Digest{}).mean;
  }
  return summaries;
}

SyntheticRun::SyntheticRun(DType dtype) : dtype_(dtype) { trace().properties.clear(); }

Tensor SyntheticRun::input(const Shape& shape, int seed) {
  return tensor(shape, random_numbers(shape, static_cast<std::uint64_t>(seed)));
}

Tensor SyntheticRun::tensor(const Shape& shape, Numbers numbers, DType dtype) {
  auto made = std::make_shared<TensorData>(TensorData{shape, std::move(numbers), dtype});
  add_value(*made, Origin::kOutside);
  return made;
}

Tensor SyntheticRun::named(Label label, const Shape& shape, Numbers numbers,
                           const std::function<Numbers()>& otherwise) {
  Tensor& own = named_[{label.name, label.key}];
  if (own != nullptr) return own;
  own = tensor(shape, numbers.empty() ? otherwise() : std::move(numbers));
  own->requires_grad = trace().values.back().requires_grad = label.role == Role::kParameter;
  label.storage = own->storage;
  label.end_byte = own->numbers.size() * sizeof(float);
  trace().labels[own->storage].push_back(label);
  if (label.role == Role::kParameter) parameters_.emplace_back(trace().text(label.name), own);
  return own;
}

Tensor SyntheticRun::parameter(const std::string& name, const Shape& shape, Numbers numbers) {
  return named({.name = builder_.text(path_of(name))}, shape, std::move(numbers), [&] {
    Numbers drawn = random_numbers(shape, 1'000'000 + parameters_.size());
    for (float& number : drawn) number *= std::sqrt(3 / static_cast<float>(shape.front()));
    return drawn;
  });
}

Tensor SyntheticRun::buffer(const std::string& name, const Shape& shape, Numbers numbers) {
  return named({.role = Role::kBuffer, .name = builder_.text(path_of(name))}, shape, std::move(numbers),
               [&] { return Numbers(count_of(shape)); });
}

Tensor SyntheticRun::state(const Tensor& parameter, const std::string& key, Numbers numbers) {
  const TextId owner = trace().labels.at(parameter->storage).front().name;
  const Shape shape = key == "step" ? Shape{} : parameter->shape;
  const TextId name = builder_.text(key + " of " + std::string(trace().text(owner)));
  return named({.role = Role::kOptimizerState, .name = name, .key = builder_.text(key), .owner = owner}, shape,
               std::move(numbers), [&] { return Numbers(count_of(shape)); });
}

void SyntheticRun::load_checkpoint(SyntheticRun& other) {
  const Trace& theirs = other.trace();
  for (const auto& [name, saved] : other.parameters_) parameter(name, saved->shape, saved->numbers);
  for (const auto& [key, saved] : other.named_) {
    const Label& label = theirs.labels.at(saved->storage).front();
    if (label.role == Role::kBuffer) buffer(std::string(theirs.text(label.name)), saved->shape, saved->numbers);
    if (label.role == Role::kOptimizerState)
      state(parameter(std::string(theirs.text(label.owner)), {}), std::string(theirs.text(label.key)), saved->numbers);
  }
}

Tensor SyntheticRun::op(const std::string& name, const std::vector<Tensor>& inputs, const Shape& shape, Numbers result,
                        const Arguments& arguments, Line line) {
  auto made = std::make_shared<TensorData>(TensorData{shape, std::move(result), dtype_});
  made->requires_grad = place_.phase == Phase::kForward &&
                        std::ranges::any_of(inputs, [](const Tensor& input) { return input->requires_grad; });
  add_op(name, inputs, made, arguments, line);
  return made;
}

void SyntheticRun::update(const std::string& name, const Tensor& self, const std::vector<Tensor>& others,
                          Numbers result, const Arguments& arguments, Line line) {
  std::vector<Tensor> inputs{self};
  inputs.insert(inputs.end(), others.begin(), others.end());
  self->numbers = std::move(result);
  add_op(name, inputs, self, arguments, line);
}

Tensor SyntheticRun::module(const std::string& name, const std::function<Tensor()>& body, const std::string& type) {
  const std::string outer_path = std::exchange(path_, path_of(name));
  const ModuleId outer = std::exchange(place_.module, builder_.module(path_, type));
  const OpId first_op = trace().ops.size() + 1;
  Tensor output = body();
  trace().module_calls.push_back({.module = place_.module,
                                  .step = place_.step,
                                  .first_op = first_op,
                                  .last_op = trace().ops.size(),
                                  .mode = ModuleMode::kTraining,
                                  .is_outermost = outer == 0,
                                  .outputs = keep(std::vector{output->value})});
  if (!output->shape.empty()) {
    std::vector<RowSketch> rows(output->numbers.size() / static_cast<std::size_t>(output->shape.back()));
    sketch_rows({output->numbers.data(), DType::kFloat32, output->shape, strides_of(output->shape)}, rows);
    trace().rows[output->value] = keep(rows);
  }
  path_ = outer_path;
  place_.module = outer;
  return output;
}

void SyntheticRun::end_step(StepSignal signal) {
  trace().step_ends.push_back({.step = place_.step, .signal = signal});
  place_ = {.step = place_.step + 1};
  tape_.clear();
}

SharedTrace SyntheticRun::finish() {
  trace().ending = Ending{};
  trace().model_outputs = find_model_outputs(trace());
  return std::make_shared<const Trace>(std::move(trace()));
}

SharedTrace SyntheticRun::finish_as_dump() {
  const SharedTrace recording = finish();
  TraceBuilder dump("synthetic", "", 0);
  for (const Op& op : recording->ops) {
    const Value& value = *recording->find_value(op.outputs.front().value);
    const Layout& layout = recording->layout(value);
    const Digest digest = made_brief(recording->digest(value).value_or(Digest{}));
    const Port outputs[] = {{dump.add_value({"", layout.dtype, "cpu", layout.shape, digest}, true)}};
    dump.add_op(
        {.step = op.step, .type = dump.op_type(recording->name(op), {}), .phase = op.phase, .outputs = outputs});
  }
  return std::make_shared<const Trace>(std::move(dump).finish());
}

void SyntheticRun::add_value(TensorData& tensor, Origin origin) {
  if (tensor.numbers.size() != count_of(tensor.shape)) throw std::invalid_argument("the numbers do not fit the shape");
  for (float& number : tensor.numbers) number = rounded(number, tensor.dtype);
  if (tensor.storage == 0) tensor.storage = ++storages_;
  const Shape strides = strides_of(tensor.shape);
  auto& layouts = trace().layouts;
  const auto layout = static_cast<LayoutId>(std::ranges::find_if(layouts,
                                                                 [&](const Layout& known) {
                                                                   return known.dtype == tensor.dtype &&
                                                                          std::ranges::equal(known.shape, tensor.shape);
                                                                 }) -
                                            layouts.begin());
  if (layout == layouts.size()) {
    layouts.push_back({.id = layout,
                       .dtype = tensor.dtype,
                       .device = builder_.text("cpu"),
                       .shape = keep(tensor.shape),
                       .strides = keep(strides)});
  }
  const EncodedDigest digest(compute_digest({tensor.numbers.data(), DType::kFloat32, tensor.shape, strides}));
  const auto bytes = keep(std::vector(digest.bytes().begin(), digest.bytes().end()));
  tensor.value = trace().values.size() + 1;
  trace().values.push_back({.id = tensor.value,
                            .op = origin == Origin::kComputed ? trace().ops.size() + 1 : 0,
                            .storage = tensor.storage,
                            .layout = layout,
                            .origin = origin,
                            .requires_grad = tensor.requires_grad,
                            .digest = {.encoded = {bytes.data(), bytes.size()}}});
}

void SyntheticRun::add_op(const std::string& name, const std::vector<Tensor>& inputs, const Tensor& result,
                          const Arguments& arguments, Line line) {
  std::vector<TextId> slots;
  const auto new_slot = [&](const std::string& slot) {
    slots.push_back(builder_.text(slot));
    return static_cast<std::uint16_t>(slots.size() - 1);
  };
  std::vector<Port> ports(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    ports[i] = {.value = inputs[i]->value,
                .slot = new_slot(i == 0 ? "self" : "tensor" + std::to_string(i)),
                .access = inputs[i] == result ? Access::kUpdate : Access::kRead};
  }
  std::vector<Scalar> scalars;
  for (const auto& [slot, number, kind] : arguments) {
    const auto bits =
        kind == ScalarKind::kReal ? std::bit_cast<std::int64_t>(number) : static_cast<std::int64_t>(number);
    scalars.push_back({.bits = bits, .slot = new_slot(slot), .kind = kind});
  }
  add_value(*result, Origin::kComputed);
  const Port outputs[] = {{.value = result->value, .slot = new_slot("result")}};

  Op op = place_;
  op.type = builder_.op_type(name, slots);
  trace().op_meanings[op.type] = meaning_of(trace().text(trace().op_types[op.type].name));
  // An op of backward has the line of its forward op.
  if (op.stack == 0) {
    op.stack = builder_.stack(0, {.file = builder_.text(line.file_name()),
                                  .line = line.line(),
                                  .source = builder_.text("line " + std::to_string(line.line()))});
  }
  if (op.phase == Phase::kForward && result->requires_grad) op.created_node = trace().ops.size() + 1;
  op.inputs = ports;
  op.outputs = outputs;
  op.scalars = scalars;
  builder_.add_op(op);
}

void SyntheticRun::add_mark(MarkKind kind, const Tensor& tensor, ValueId subject) {
  trace().marks.push_back({kind, place_.step, trace().ops.size(), tensor->value, subject});
}

}  // namespace opscope::synthetic
