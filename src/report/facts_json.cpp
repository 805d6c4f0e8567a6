#include "report/facts_json.h"

#include <map>

#include "report/summary_json.h"

namespace opscope {
namespace {

class FactsJson {
 public:
  FactsJson(const Trace& trace, StepRange steps) : trace_(trace), steps_(steps) {}

  Json all() const {
    return {{"rank", trace_.rank},
            {"filters", filters()},
            {"optimizers", optimizers()},
            {"optimizer_state", optimizer_state()},
            {"updates", updates()},
            {"scaler_decisions", scaler_decisions()},
            {"module_calls", module_calls()},
            {"loop_calls", loop_calls()}};
  }

 private:
  Json text(TextId id) const { return id == 0 ? Json() : Json(trace_.text(id)); }
  static Json id_or_null(std::uint64_t id) { return id == 0 ? Json() : Json(id); }

  Json texts(std::span<const TextId> ids) const {
    Json list = Json::array();
    for (const TextId id : ids) list.push_back(trace_.text(id));
    return list;
  }

  Json filters() const {
    const Filters& given = trace_.selection;
    return {{"first_step", given.first_step},
            {"end_step", given.end_step == Filters::kOpenEnd ? Json() : Json(given.end_step)},
            {"every", given.every},
            {"ops", texts(given.ops)},
            {"skip_ops", texts(given.skipped_ops)},
            {"modules", texts(given.modules)},
            {"skip_modules", texts(given.skipped_modules)}};
  }

  Json value_of(const OptimizerSetting& setting) const {
    switch (setting.kind) {
      case ScalarKind::kText: return trace_.text(static_cast<TextId>(setting.bits));
      case ScalarKind::kReal: return json_number(setting.number());
      case ScalarKind::kBool: return setting.bits != 0;
      default: return setting.bits;
    }
  }

  Json settings(std::span<const OptimizerSetting> all) const {
    Json object = Json::object();
    for (const OptimizerSetting& setting : all) {
      Json& entry = object[std::string(trace_.text(setting.name))];
      if (setting.item == 0) {
        entry = value_of(setting);
        continue;
      }
      if (!entry.is_array()) entry = Json::array();
      entry.push_back(value_of(setting));
    }
    return object;
  }

  Json optimizers() const {
    Json list = Json::array();
    for (const Optimizer& optimizer : std::span(trace_.optimizers).subspan(1)) {
      list.push_back({{"id", optimizer.id},
                      {"type", text(optimizer.type)},
                      {"torch_type", text(optimizer.torch_type)},
                      {"defaults", settings(optimizer.defaults)}});
    }
    return list;
  }

  Json optimizer_state() const {
    std::map<std::pair<StorageId, std::uint64_t>, const Label*> states;
    for (const auto& [storage, labels] : trace_.labels) {
      for (const Label& label : labels) {
        if (label.role == Role::kOptimizerState) states[{storage, label.first_byte}] = &label;
      }
    }
    Json list = Json::array();
    for (const auto& [place, label] : states)
      list.push_back({{"name", text(label->name)}, {"key", text(label->key)}, {"owner", text(label->owner)}});
    return list;
  }

  Json updates() const {
    std::map<std::tuple<std::uint64_t, OptimizerId, std::size_t>, std::map<ValueId, Json>> members;
    for (const ParameterState& state : trace_.parameter_states) {
      const Value* const value = state.is_initial ? nullptr : trace_.find_value(state.parameter);
      const Label* const label = value != nullptr ? trace_.label(*value) : nullptr;
      if (label != nullptr) members[{state.step, state.optimizer, state.group}][value->id] = text(label->name);
    }
    Json list = Json::array();
    for (const OptimizerUpdate& update : trace_.updates) {
      if (!steps_.contains(update.step)) continue;
      Json groups = Json::array();
      for (std::size_t group = 0; group < update.groups.size(); ++group) {
        Json names = Json::array();
        for (const auto& [id, name] : members[{update.step, update.optimizer, group}]) names.push_back(name);
        groups.push_back({{"settings", settings(trace_.settings_of(update, group))}, {"parameters", names}});
      }
      list.push_back({{"step", update.step}, {"optimizer", update.optimizer}, {"groups", groups}});
    }
    return list;
  }

  Json scaler_decisions() const {
    Json list = Json::array();
    for (const auto& [step, optimizer, skipped] : trace_.scaler_decisions) {
      if (steps_.contains(step))
        list.push_back({{"step", step}, {"optimizer", id_or_null(optimizer)}, {"skipped", skipped}});
    }
    return list;
  }

  Json module_calls() const {
    Json list = Json::array();
    for (const ModuleCall& call : trace_.module_calls) {
      if (!steps_.contains(call.step)) continue;
      Json outputs = Json::array();
      for (const ValueId id : call.outputs) {
        const Value* const value = trace_.find_value(id);
        outputs.push_back(value == nullptr ? Json() : json_of(summarize(trace_, *value)));
      }
      list.push_back(
          {{"module", text(trace_.modules[call.module].path)},
           {"step", call.step},
           {"first_op", call.first_op},
           {"last_op", call.last_op},
           {"training", call.mode == ModuleMode::kUnknown ? Json() : Json(call.mode == ModuleMode::kTraining)},
           {"outermost", call.is_outermost},
           {"outputs", outputs}});
    }
    return list;
  }

  Json loop_calls() const {
    constexpr std::string_view kCalls[] = {"backward", "step",  "zero_grad", "optimizer",
                                           "iterator", "batch", "eval",      "ddp"};
    Json list = Json::array();
    for (const LoopEvent& event : trace_.loop_events) {
      if (!steps_.contains(event.step)) continue;
      list.push_back({{"call", kCalls[static_cast<std::size_t>(event.kind)]},
                      {"step", event.step},
                      {"after_op", event.after_op},
                      {"count", event.count},
                      {"stack", json_of(locate(trace_, Op{.stack = event.stack}))["stack"]}});
    }
    return list;
  }

  const Trace& trace_;
  StepRange steps_;
};

}  // namespace

std::string facts_json(const Trace& trace, StepRange steps) { return serialize(FactsJson(trace, steps).all(), -1); }

}  // namespace opscope
