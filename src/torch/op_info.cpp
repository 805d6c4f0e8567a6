#include "op_info.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>

namespace opscope::torch_adapter {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

struct OpName {
  std::string_view space;
  std::string_view base;

  bool is_aten() const { return space == "aten"; }
  bool is_collective() const { return space.find("c10d") != std::string_view::npos; }
};

bool returns_a_view(const c10::FunctionSchema& schema) {
  return std::any_of(schema.returns().begin(), schema.returns().end(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
}

OpKind kind_of(const c10::OperatorHandle& op, OpName name) {
  // These two hand on a result that may not be complete, and must not look into it.
  const bool hands_on = name.base.starts_with("wait_tensor") || name.base == "_wrap_tensor_autograd";
  if (name.is_collective()) return hands_on ? OpKind::kView : OpKind::kCollective;
  if (name.base == "lift_fresh") return OpKind::kImport;
  if (returns_a_view(op.schema()) || op.hasTag(at::Tag::inplace_view)) return OpKind::kView;
  if (!name.is_aten()) return OpKind::kContainer;
  if (is_one_of(name.base, {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set_", "record_stream"})) {
    return OpKind::kView;
  }
  if (is_one_of(name.base,
                {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})) {
    return OpKind::kAllocate;
  }
  return op.hasTag(at::Tag::nondeterministic_seeded) ? OpKind::kRandom : OpKind::kCompute;
}

Access access_of(const c10::Argument& argument, bool is_first, OpName name, OpKind kind) {
  if (kind == OpKind::kView || kind == OpKind::kImport) return Access::kShapeOnly;
  if (argument.is_out()) return Access::kOverwrite;
  // The schemas of these collectives and of batch norm do not say what they write.
  if (name.space == "c10d" && is_first && name.base.ends_with('_')) {
    const bool in_place = is_one_of(name.base, {"allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_"});
    return in_place ? Access::kUpdate : Access::kOverwrite;
  }
  if (name.is_collective() && is_first && name.base == "irecv") return Access::kShapeOnly;
  if (is_one_of(name.base, {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm", "batch_norm_update_stats",
                            "batch_norm_gather_stats", "batch_norm_gather_stats_with_counts"}) &&
      argument.name().starts_with("running_")) {
    return Access::kUpdate;
  }
  if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) {
    const bool fills =
        is_one_of(name.base, {"fill_", "zero_", "copy_", "_foreach_zero_", "_foreach_copy_", "normal_", "uniform_",
                              "bernoulli_", "random_", "exponential_", "geometric_", "cauchy_", "log_normal_"});
    return name.is_aten() && is_first && fills ? Access::kOverwrite : Access::kUpdate;
  }
  const bool copies_only_the_shape = name.base.ends_with("_like") || name.base.starts_with("new_");
  return name.is_aten() && is_first && copies_only_the_shape ? Access::kShapeOnly : Access::kRead;
}

bool is_dtype(const c10::Argument& argument) {
  c10::TypePtr type = argument.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

// An extension's function counts as composite to the dispatcher, whatever kernels it launches itself.
bool is_composite(const c10::OperatorHandle& op, OpName name, OpKind kind) {
  if (name.space == "profiler") return true;
  return kind != OpKind::kContainer && op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

void find_rows_argument(OpInfo& info, const c10::FunctionSchema& schema, OpName name) {
  if (!name.is_aten()) return;
  if (is_one_of(name.base, {"add_", "sub_"})) {
    info.rows_argument = schema.argumentIndexWithName("other").value_or(-1);
    info.rows_are_sparse = true;
  } else if (is_one_of(name.base, {"index_put_", "_index_put_impl_", "embedding_renorm_"})) {
    info.rows_argument = schema.argumentIndexWithName("indices").value_or(-1);
  } else if (is_one_of(name.base, {"index_add_", "index_copy_", "index_fill_", "index_reduce_", "scatter_",
                                   "scatter_add_", "scatter_reduce_"})) {
    // Some overloads take the axis by its name.
    const auto axis = schema.argumentIndexWithName("dim");
    if (!axis || schema.arguments()[*axis].type()->kind() != c10::TypeKind::IntType) return;
    info.axis_argument = *axis;
    info.rows_argument = schema.argumentIndexWithName("index").value_or(-1);
  }
}

void find_collective_arguments(OpInfo& info, const c10::FunctionSchema& schema, OpName name) {
  const auto mentions = [&](std::string_view word) { return name.base.find(word) != std::string_view::npos; };
  if (!name.is_collective()) return;
  if (name.base == "batch_p2p_ops") info.directions_argument = schema.argumentIndexWithName("op_list").value_or(-1);
  if (mentions("send") || mentions("recv") || mentions("p2p")) return;
  const auto index_of = [&](std::string_view in_place, std::string_view functional) {
    return schema.argumentIndexWithName(in_place).value_or(schema.argumentIndexWithName(functional).value_or(-1));
  };
  info.group_argument = index_of("process_group", "group_name");
  if (is_one_of(name.base, {"broadcast", "broadcast_", "scatter"})) info.root_argument = index_of("root_rank", "src");
}

void fill(OpInfo& info, const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  info.base_name = schema.name();
  info.name = schema.overload_name().empty() ? schema.name() : schema.name() + "." + schema.overload_name();
  const std::string_view qualified = info.base_name;
  const OpName name{qualified.substr(0, qualified.find("::")), qualified.substr(qualified.rfind(':') + 1)};
  info.type.kind = kind_of(op, name);
  info.type.is_copy = info.name == "aten::copy_";
  info.calls_backend = name.space == "c10d";
  info.is_composite = is_composite(op, name, info.type.kind);
  if (name.is_aten()) info.built_in = op;
  find_rows_argument(info, schema, name);
  find_collective_arguments(info, schema, name);
  for (const c10::DispatchKey key : c10::autocast_dispatch_keyset) {
    if (op.hasKernelForDispatchKey(key)) info.autocast_keys = info.autocast_keys.add(key);
  }

  for (const c10::Argument& argument : schema.arguments()) {
    const auto index = static_cast<int>(info.arguments.size());
    info.arguments.push_back({access_of(argument, index == 0, name, info.type.kind), is_dtype(argument)});
    info.slot_names.push_back(argument.name());
    if (name.base.ends_with("_batch_norm") && argument.name() == "training") info.training_argument = index;
    if (name.is_aten() && argument.name() == "non_blocking") info.non_blocking_argument = index;
    if (is_one_of(name.base, {"addmm", "addmv", "addbmm", "baddbmm", "addr"}) && argument.name() == "beta") {
      info.beta_argument = index;
    }
  }
  info.type.returns_tensors = false;
  for (const c10::Argument& result : schema.returns()) {
    const bool is_written = result.alias_info() != nullptr && result.alias_info()->isWrite();
    info.result_is_argument.push_back(info.type.kind != OpKind::kView && (is_written || name.space == "c10d"));
    info.type.returns_tensors |= result.type()->str().find("Tensor") != std::string::npos;
    const std::string number = schema.returns().size() > 1 ? std::to_string(info.result_is_argument.size() - 1) : "";
    info.slot_names.push_back(result.name().empty() ? "result" + number : result.name());
  }

  for (const std::string& slot : info.slot_names) info.slots.push_back(slot.c_str());
  info.type.name = info.name.c_str();
  info.type.slots = info.slots.data();
  info.type.slot_count = info.slots.size();
}

const OpInfo* look_up(const at::RecordFunction& scope) {
  const auto name = scope.operator_name();
  if (!name) return nullptr;
  const auto op = c10::Dispatcher::singleton().findSchema(*name);
  if (!op) return nullptr;

  // Keyed by the whole schema, because a notebook may define an op again with other arguments.
  static std::mutex mutex;
  static auto* const infos = new std::map<std::string, OpInfo>;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = infos->try_emplace(c10::toString(op->schema()));
  if (is_new) fill(entry->second, *op);
  return &entry->second;
}

}  // namespace

// It is asked for each call, since a device's package may register its kernels at any time.
bool has_kernel_for(const OpInfo& info, c10::BackendComponent backend) {
  using Backend = c10::BackendComponent;
  // A meta kernel only finds shapes, and the composite op stands for the real one.
  return info.built_in && backend != Backend::MetaBit && backend != Backend::InvalidBit &&
         info.built_in->hasKernelForDispatchKey(
             c10::toRuntimePerBackendFunctionalityKey(c10::DispatchKey::Dense, backend));
}

bool is_clone(const at::RecordFunction& scope) { return std::string_view(scope.name()) == "aten::clone"; }

const OpInfo* OpInfoCache::find(const at::RecordFunction& scope) {
  const char* const name = scope.name();
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    // Only a library's op can be removed and its address used again.
    const auto [info, is_built_in] = known->second;
    if (is_built_in || (info->base_name == name && scope.inputs().size() == info->arguments.size())) return info;
  }
  const OpInfo* const info = look_up(scope);
  if (info != nullptr) by_name_[name] = {info, info->base_name.starts_with("aten::")};
  return info;
}

}  // namespace opscope::torch_adapter
