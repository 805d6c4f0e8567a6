#include "analysis/samples/batch_axis.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/strings.h"

namespace opscope {
namespace {

using Shape = std::span<const std::int64_t>;

// Larger numbers come only from damage, and their products would overflow.
bool is_plain(const Layout& layout) {
  const auto is_sane = [](std::int64_t number) { return number >= 0 && number < std::int64_t{1} << 31; };
  return layout.strides.size() == layout.shape.size() && std::ranges::all_of(layout.shape, is_sane) &&
         std::ranges::all_of(layout.strides, is_sane);
}

// In memory, the rows follow one another at a fixed distance, whatever view is taken of it.
std::optional<BatchAxis> through_view(const Trace& trace, const Value& source, BatchAxis known, const Value& view) {
  if (known.count == 1) return known;
  const Layout& from = trace.layout(source);
  const Layout& to = trace.layout(view);
  if (!is_plain(from) || !is_plain(to) || from.dtype != to.dtype || view.first_byte < source.first_byte) return {};
  const std::int64_t period = from.strides[known.axis] * known.inner;
  if (period == 0) return {};
  const auto skipped =
      static_cast<std::int64_t>((view.first_byte - source.first_byte) / traits(to.dtype).bytes /
                                static_cast<std::uint64_t>(period) % static_cast<std::uint64_t>(known.count));
  BatchAxis found{.batch = known.batch, .first = known.first + skipped};
  for (std::size_t axis = 0; axis < to.shape.size(); ++axis) {
    const std::int64_t stride = to.strides[axis];
    const bool stays_in_row = stride * (to.shape[axis] - 1) < period;
    if (stays_in_row || (stride % period == 0 && stride / period % known.count == 0)) continue;
    if (found.count != 1 || period % stride != 0 || to.shape[axis] % (period / stride) != 0) return {};
    found.axis = axis;
    found.inner = period / stride;
    const std::int64_t rows = to.shape[axis] / found.inner;
    if (skipped + rows > known.count && (skipped != 0 || rows % known.count != 0)) return {};
    found.count = std::min(rows, known.count);
  }
  return found;
}

// Sequences are often laid out with time first. If the first axes agree, those may be the rows, with some left out.
bool may_have_time_first(const Trace& trace, const LoadedBatch& batch) {
  const auto size = static_cast<std::int64_t>(batch.size);
  std::set<std::int64_t> first_sizes;
  for (const ValueId id : batch.tensors) {
    const Value* const tensor = trace.find_value(id);
    const Shape shape = tensor == nullptr ? Shape() : trace.layout(*tensor).shape;
    if (shape.empty()) continue;
    if (shape[0] != size && (shape.size() == 1 || shape[1] != size)) return false;
    first_sizes.insert(shape[0]);
  }
  return first_sizes.size() > 1;
}

class AxisFollower {
 public:
  explicit AxisFollower(const Trace& trace) : trace_(trace) {}

  std::optional<BatchAxis> follow(const Value& target, std::uint64_t step) {
    ValueId first = target.id;
    for (const LoadedBatch& batch : trace_.batches) {
      // A loader may be read one step ahead.
      if (batch.step > step || batch.step + 1 < step) continue;
      for (const ValueId id : batch.tensors) {
        const Value* const tensor = trace_.find_value(id);
        if (const auto axis = tensor == nullptr ? std::nullopt : axis_in_batch(trace_, batch, *tensor))
          seed(*tensor, *axis);
        first = std::min(first, id);
      }
    }
    if (axes_.empty()) return std::nullopt;
    for (auto value = std::ranges::lower_bound(trace_.values, first, {}, &Value::id);
         value != trace_.values.end() && value->id <= target.id; ++value) {
      if (!axes_.contains(value->id) && trace_.label(*value) == nullptr) visit(*value);
    }
    const auto own = axis_of(target.id);
    return own ? own : of_forward_twin(target);
  }

 private:
  std::optional<BatchAxis> axis_of(ValueId id) const {
    const auto found = axes_.find(id);
    return found == axes_.end() ? std::nullopt : std::optional(found->second);
  }

  void seed(const Value& tensor, BatchAxis axis) {
    axes_[tensor.id] = axis;
    seeds_[tensor.storage] = &tensor;
  }

  void visit(const Value& value) {
    if (value.origin == Origin::kComputed && value.sources.empty()) {
      if (const Op* op = trace_.find_op(value.op); op != nullptr && op->phase != Phase::kOptimizer) compute(*op, value);
      return;
    }
    // It was written unseen, as through NumPy.
    if (const auto own = seeds_.find(value.storage);
        value.origin == Origin::kOutside && own != seeds_.end() && own->second->id < value.id)
      shuffled_.insert(value.id);
    const Value* source = nullptr;
    for (const ValueId id : value.sources) {
      const Value* const one = trace_.find_value(id);
      if (shuffled_.contains(id)) shuffled_.insert(value.id);
      if (one != nullptr && axes_.contains(id) &&
          (source == nullptr || trace_.element_count(*one) > trace_.element_count(*source)))
        source = one;
    }
    // A batch may itself be a view, and its other views then name what it was cut from.
    if (const auto own = seeds_.find(value.storage); source == nullptr && own != seeds_.end()) source = own->second;
    if (source == nullptr || source->storage != value.storage || shuffled_.contains(value.id)) return;
    if (const auto axis = through_view(trace_, *source, axes_.at(source->id), value)) axes_[value.id] = *axis;
  }

  void compute(const Op& op, const Value& output) {
    // The others may be gradients of weights, whose first size equals the batch's by chance.
    const bool is_further =
        op.phase == Phase::kBackward && !op.outputs.empty() && op.outputs.front().value != output.id;
    if (is_further || trace_.kind(op) == OpKind::kCollective || trace_.meaning(op).is_compiled()) return;
    std::optional<BatchAxis> agreed;
    bool is_shuffled = false;
    for (const Port& port : op.inputs) {
      const Value* const input = reads(port.access) ? trace_.find_value(port.value) : nullptr;
      if (input == nullptr) continue;
      is_shuffled |= shuffled_.contains(input->id) && op.phase == Phase::kForward;
      const auto known = axis_of(input->id);
      if (!known) continue;
      const auto axis = known->count == 1 ? known : through_op(op, port, *known, *input, output);
      is_shuffled |= (axis && agreed && axis != agreed) ||
                     (!axis && trace_.meaning(op).has(kMoves) && is_floating(trace_.layout(*input).dtype));
      if (axis) agreed = axis;
    }
    if (is_shuffled) {
      shuffled_.insert(output.id);
    } else if (agreed) {
      axes_[output.id] = *agreed;
    }
  }

  // The axes that it reduces, sorts, pads, picks from or joins along.
  std::vector<std::int64_t> axes_worked_on(const Op& op, const Port& port, std::int64_t rank) const {
    std::vector<std::int64_t> axes;
    bool moves_all = false;
    for (const Scalar& scalar : op.scalars) {
      if (scalar.kind != ScalarKind::kInteger) continue;
      const std::string_view slot = trace_.slot_name(op, scalar.slot);
      if (is_one_of(slot, {"dim", "dims"})) axes.push_back(scalar.bits < 0 ? scalar.bits + rank : scalar.bits);
      // Two numbers for each axis, from the last.
      if (slot == "pad" && scalar.bits != 0) axes.push_back(rank - (scalar.item + 1) / 2);
      moves_all |= slot == "shifts";
    }
    if (!axes.empty() || !trace_.meaning(op).has(kMoves)) return axes;
    for (const Port& index : op.inputs) {
      if (index.slot == 0 || index.item == 0) continue;
      if (port.slot == 0) axes.push_back(index.item - 1);
      // It is what the indices put in their places.
      moves_all |= port.slot > index.slot;
    }
    if (moves_all) {
      axes.resize(static_cast<std::size_t>(rank));
      std::iota(axes.begin(), axes.end(), 0);
    }
    return axes;
  }

  bool is_contracted(const Op& op, const Port& port, std::size_t axis, std::size_t rank) const {
    const OpMeaning& meaning = trace_.meaning(op);
    if (meaning.role != OpRole::kMatrixProduct && meaning.bias_input != 0) return false;
    const auto from_end = static_cast<std::size_t>(&op.inputs.back() - &port);
    return from_end < 2 && axis + 2 == rank + from_end;
  }

  std::optional<BatchAxis> through_op(const Op& op, const Port& port, BatchAxis known, const Value& input,
                                      const Value& output) const {
    const Shape from = trace_.layout(input).shape;
    const Shape to = trace_.layout(output).shape;
    const OpRole role = trace_.meaning(op).role;
    const bool is_stacked = role == OpRole::kJoin && to.size() > from.size();
    const auto own = static_cast<std::int64_t>(known.axis);
    const auto worked = axes_worked_on(op, port, std::ssize(is_stacked ? to : from));
    const auto before = std::ranges::count_if(worked, [&](std::int64_t axis) { return axis <= own; });
    if (!is_stacked && std::ranges::count(worked, own) != 0) return std::nullopt;
    if (is_contracted(op, port, known.axis, from.size())) return std::nullopt;
    std::int64_t axis = own;
    if (is_stacked) {
      axis += before;
    } else if (to.size() < from.size()) {
      axis -= before;
    } else if (role != OpRole::kLookup && role != OpRole::kIndex) {
      axis += std::ssize(to) - std::ssize(from);
    }
    if (axis < 0 || axis >= std::ssize(to) || to[static_cast<std::size_t>(axis)] != from[known.axis])
      return std::nullopt;
    known.axis = static_cast<std::size_t>(axis);
    return known;
  }

  // A gradient has its rows where the tensor that it belongs to has them.
  std::optional<BatchAxis> of_forward_twin(const Value& gradient) const {
    const Op* const op = trace_.find_op(gradient.op);
    const Node* const node = op == nullptr || op->phase != Phase::kBackward ? nullptr : trace_.find_node(op->node);
    const Op* const forward = node == nullptr ? nullptr : trace_.find_op(node->forward_op);
    if (forward == nullptr) return std::nullopt;
    std::optional<BatchAxis> found;
    for (const auto ports : {forward->inputs, forward->outputs}) {
      for (const Port& port : ports) {
        const Value* const twin = trace_.find_value(port.value);
        if (twin == nullptr || !std::ranges::equal(trace_.layout(*twin).shape, trace_.layout(gradient).shape)) continue;
        const auto axis = axis_of(twin->id);
        if (!axis || (found && found != axis)) return std::nullopt;
        found = axis;
      }
    }
    return found;
  }

  const Trace& trace_;
  std::unordered_map<ValueId, BatchAxis> axes_;
  std::unordered_map<StorageId, const Value*> seeds_;
  std::unordered_set<ValueId> shuffled_;  // a row of these may hold any sample
};

}  // namespace

std::optional<BatchAxis> axis_in_batch(const Trace& trace, const LoadedBatch& batch, const Value& tensor) {
  const Shape shape = trace.layout(tensor).shape;
  const auto size = static_cast<std::int64_t>(batch.size);
  if (size == 1) return BatchAxis{&batch};
  if (size < 1 || shape.empty()) return std::nullopt;
  const bool fits_first = shape[0] == size;
  const bool fits_second = !batch.keeps_order && shape.size() > 1 && shape[1] == size;
  if (fits_first == fits_second || (fits_second && !may_have_time_first(trace, batch))) return std::nullopt;
  return BatchAxis{.batch = &batch, .axis = fits_first ? 0U : 1U, .count = size};
}

std::optional<BatchAxis> follow_batch_axis(const Trace& trace, const Value& target, std::uint64_t step) {
  return AxisFollower(trace).follow(target, step);
}

}  // namespace opscope
