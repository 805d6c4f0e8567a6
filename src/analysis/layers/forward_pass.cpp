#include "analysis/layers/forward_pass.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "analysis/layers/layer_list.h"
#include "analysis/layers/op_shapes.h"
#include "base/error.h"

namespace opscope {
namespace {

std::span<const Op> ops_of(const Trace& trace, OpId first, OpId last) {
  return {std::ranges::lower_bound(trace.ops, first, {}, &Op::id),
          std::ranges::upper_bound(trace.ops, last, {}, &Op::id)};
}

// Those of evaluation, or of a frozen model beside the one that is trained.
std::set<OpId> ops_without_gradients(const Trace& trace) {
  std::set<OpId> ids;
  for (const ModuleCall& call : trace.module_calls) {
    if (!call.is_outermost || call.first_op > call.last_op) continue;
    const auto ops = ops_of(trace, call.first_op, call.last_op);
    const auto needs_gradient = [&](const Port& port) {
      const Value* const value = trace.find_value(port.value);
      return value != nullptr && value->requires_grad && trace.label(*value) == nullptr;
    };
    if (std::ranges::any_of(ops, [&](const Op& op) { return std::ranges::any_of(op.inputs, needs_gradient); }) ||
        std::ranges::any_of(ops, [](const Op& op) { return op.created_node != 0; }))
      continue;
    for (const Op& op : ops) ids.insert(op.id);
  }
  return ids;
}

void refuse_hidden_work(const Trace& trace, const Op& op) {
  if (trace.meaning(op).is_compiled()) throw Error("compiled code hides its ops; record it with --eager");
  if (op.phase == Phase::kBackward && op.created_node != 0 && op.module != 0 && trace.meaning(op).has(kAppliesWeight))
    throw Error("it recomputes layers already; record a few steps without activation checkpointing");
  const OpRole role = trace.meaning(op).role;
  if (role == OpRole::kSend || role == OpRole::kReceive)
    throw Error("each of its processes holds only a part of the model; record a dry run of one process");
}

class LayerFinder {
 public:
  LayerFinder(const Trace& trace, const ParameterSizes& sizes) : trace_(trace), sizes_(sizes) {
    for (const Module& module : trace.modules) {
      types_[trace.text(module.path)] = trace.text(module.type);
      for (const auto& [list, path] : members_in(trace.text(module.path))) lists_[list].insert(path);
    }
  }

  // Empty outside the layers.
  ListMember layer_of(ModuleId module) {
    const auto [known, is_new] = layers_.try_emplace(module);
    if (!is_new) return known->second;
    const std::vector<ListMember> members = members_in(trace_.text(trace_.modules[module].path));
    const auto layer = std::ranges::find_if_not(members, [&](const ListMember& each) { return holds_layers(each); });
    if (layer != members.end() && size_of(layer->path) > 0) known->second = *layer;
    return known->second;
  }

 private:
  double size_of(std::string_view path) const { return parameters_within(sizes_, std::string(path)); }

  // As the middle one of Sequential(embedding, blocks, head) does.
  bool holds_layers(const ListMember& member) {
    const std::set<std::string_view>& all = lists_[member.list];
    const std::string inside = fmt::format("{}.", member.path);
    const auto inner = lists_.lower_bound(inside);
    if (inner == lists_.end() || !inner->first.starts_with(inside) || inner->second.size() < 2) return false;
    double total = 0;
    for (const std::string_view path : all) total += size_of(path);
    const auto is_alike = [&](std::string_view path) { return types_[path] == types_[member.path]; };
    return 2 * size_of(member.path) > total &&
           (inner->first == inside || (all.size() > 1 && std::ranges::count_if(all, is_alike) == 1));
  }

  const Trace& trace_;
  const ParameterSizes& sizes_;
  std::map<std::string_view, std::set<std::string_view>> lists_;
  std::map<std::string_view, std::string_view> types_;
  std::map<ModuleId, ListMember> layers_;
};

}  // namespace

std::vector<ModelPass> forward_passes(const Trace& trace) {
  if (trace.skips_ops()) throw Error("only some of its ops were recorded");
  std::set<OpId> ends;
  for (const Mark& mark : trace.marks) {
    if (mark.kind == MarkKind::kLoss) ends.insert(mark.after_op);
  }
  const std::set<OpId> omitted = ops_without_gradients(trace);
  std::vector<ModelPass> passes;
  ModelPass pass;
  for (const Op& op : trace.ops) {
    refuse_hidden_work(trace, op);
    if (op.phase == Phase::kBackward && !ends.empty() && *ends.begin() < op.id) {
      ends.erase(ends.begin(), ends.lower_bound(op.id));
      pass.backward_ns = op.start_ns;
      passes.push_back(std::exchange(pass, {}));
    } else if (op.phase != Phase::kForward) {
      pass = {};
    } else if (omitted.contains(op.id)) {
      pass.omits_calls |= trace.meaning(op).has(kAppliesWeight);
    } else if (!op.threw && (op.module != 0 || !pass.ops.empty())) {
      pass.ops.push_back(&op);
    }
  }
  return passes;
}

std::string parameter_name(const Trace& trace, const Value& value) {
  const Label* const label = trace.label(value);
  if (label == nullptr || label->role != Role::kParameter) return {};
  const std::string_view name = trace.text(label->name);
  return name.empty() ? fmt::format("#{}+{}", label->storage, label->first_byte) : std::string(name);
}

ParameterSizes parameter_sizes(const Trace& trace) {
  ParameterSizes sizes;
  ParameterSizes of_views;  // which may repeat the elements, and so count only where nothing else shows a parameter
  for (const Value& value : trace.values) {
    const Label* const label = trace.label(value);
    if (label == nullptr || label->role != Role::kParameter) continue;
    if (label->placement != 0 || !trace.layout(value).global_shape.empty())
      throw Error("its parameters are sharded; record a dry run of one process");
    const std::uint64_t elements = (label->end_byte - label->first_byte) / traits(trace.layout(value).dtype).bytes;
    // The label of a fake tensor has no end, and a value that starts in a label may be a buffer of many parameters.
    double& size = (value.origin == Origin::kView ? of_views : sizes)[parameter_name(trace, value)];
    size = std::max(size, std::min(static_cast<double>(elements), distinct_elements_of(trace, value)));
  }
  sizes.merge(of_views);
  return sizes;
}

double parameters_within(const ParameterSizes& sizes, const std::string& path) {
  const std::string inside = path + ".";
  double total = 0;
  for (auto each = sizes.lower_bound(inside); each != sizes.end() && each->first.starts_with(inside); ++each)
    total += each->second;
  return total;
}

std::vector<PassPart> cut_into_layers(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes) {
  LayerFinder finder(trace, sizes);
  // A layer that is called twice in a row is two layers.
  std::set<OpId> starts;
  for (const ModuleCall& call : trace.module_calls) {
    if (call.module != 0 && finder.layer_of(call.module).path == trace.text(trace.modules[call.module].path))
      starts.insert(call.first_op);
  }
  std::vector<PassPart> parts(1);
  for (const Op* const op : pass.ops) {
    const auto [prefix, path] = finder.layer_of(op->module);
    const std::string list = path.empty() ? "" : fmt::format("{}*", prefix);
    if (path != parts.back().path || starts.contains(op->id)) {
      // What runs between two layers of a list goes with the first.
      if (parts.size() > 1 && parts.back().path.empty() && parts[parts.size() - 2].list == list) {
        const std::vector<const Op*> between = std::move(parts.back().ops);
        parts.pop_back();
        parts.back().ops.insert(parts.back().ops.end(), between.begin(), between.end());
      }
      if (path != parts.back().path || starts.contains(op->id)) parts.push_back({std::string(path), list});
    }
    parts.back().ops.push_back(op);
  }
  return parts;
}

}  // namespace opscope
