#include "analysis/op_query.h"

#include <algorithm>

#include "trace/trace.h"

namespace opscope {
namespace {

bool has_nonfinite_output(const Trace& trace, const Op& op) {
  return trace.kind(op) != OpKind::kView && std::ranges::any_of(op.outputs, [&](const Port& port) {
           const Value* const value = trace.find_value(port.value);
           return value != nullptr && trace.digest_counts(*value).value_or(Digest{}).nonfinite() != 0;
         });
}

}  // namespace

std::vector<const Op*> find_ops(const Trace& trace, const OpQuery& query) {
  std::vector<bool> admitted_types;
  admitted_types.reserve(trace.op_types.size());
  for (const OpType& type : trace.op_types) {
    admitted_types.push_back(query.selection.ops.admits_op(trace.text(type.name)) &&
                             (query.with_views || type.kind != OpKind::kView));
  }
  std::vector<bool> admitted_modules;
  admitted_modules.reserve(trace.modules.size());
  for (const Module& module : trace.modules) {
    admitted_modules.push_back(
        query.selection.modules.admits_module(trace.text(module.path), trace.text(module.root_type)));
  }
  std::vector<const Op*> found;
  for (const Op& op : trace.ops) {
    if (admitted_types[op.type] && admitted_modules[op.module] && query.selection.steps.contains(op.step) &&
        op.phase == query.phase.value_or(op.phase) && (!query.only_nonfinite || has_nonfinite_output(trace, op))) {
      found.push_back(&op);
    }
  }
  return found;
}

}  // namespace opscope
