#include "analysis/compare/align/activations.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/compare/align/batch_finder.h"
#include "analysis/summary.h"
#include "base/hashing.h"

namespace opscope {

class ActivationFinder {
 public:
  explicit ActivationFinder(Activations& result)
      : result_(result), all_(result.all_), run_(result.run_), trace_(run_.trace()) {}

  void run(const StepIndex& step) {
    add_results(step);
    // A model that is a function of plain tensors begins where the recorder has begun to keep rows.
    begins_with_rows_ = all_.empty();
    if (begins_with_rows_) add_results(step);
    result_.trains_ = !step.losses.empty();
    note_returns(step);
    result_.batches_ = find_batches(run_, all_);
    find_sites();
  }

 private:
  void add_results(const StepIndex& step) {
    for (const OpInstance& instance : run_.instances_of(step)) {
      if (instance.op->phase == Phase::kForward) add_results_of(instance);
    }
  }

  std::span<const RowSketch> rows_of(const Value& value) const {
    const auto found = trace_.rows.find(value.id);
    return found == trace_.rows.end() ? std::span<const RowSketch>() : found->second;
  }

  std::uint64_t width_of(const Value& value) const {
    const auto shape = trace_.layout(value).shape;
    return shape.empty() ? 1 : static_cast<std::uint64_t>(shape.back());
  }

  ActivationId add(Activation activation) {
    activation.rows = rows_of(*activation.value);
    activation.width = width_of(*activation.value);
    const auto id = static_cast<ActivationId>(all_.size());
    result_.by_value_[activation.value] = id;
    all_.push_back(std::move(activation));
    return id;
  }

  // A view is an activation of its own if it has other rows than what it shows.
  void resolve(const Value& value, std::vector<ActivationId>& found) {
    if (const auto known = result_.find(value)) {
      found.push_back(*known);
      return;
    }
    std::vector<ActivationId> sources;
    for (const ValueId id : value.sources) {
      const Value* const source = trace_.find_value(id);
      if (const auto known = source != nullptr ? result_.find(*source) : std::nullopt) sources.push_back(*known);
    }
    if (sources.empty()) return;
    Activation& first = all_[sources.front()];
    const auto rows = rows_of(value);
    const bool is_whole = sources.size() == 1 && trace_.element_count(value) == trace_.element_count(*first.value);
    if (is_whole && !value.digest.rearranged && width_of(value) == first.width) {
      if (rows.size() > first.rows.size()) first.rows = rows;
    } else if (!rows.empty() || (!is_whole && !value.digest.encoded.empty())) {
      const Op* const view = trace_.find_op(value.op);
      sources = {add({.value = &value, .op = view != nullptr ? view : first.op, .parents = sources})};
    }
    found.insert(found.end(), sources.begin(), sources.end());
  }

  std::optional<WeightUse> as_weight(const Value& value) const {
    const bool has_few_bits =
        traits(trace_.layout(value).dtype).bytes == 1 && trace_.layout(value).dtype != DType::kBool;
    if (const auto named = run_.named().containing(value)) return WeightUse{&value, *named, has_few_bits};
    const auto derived = derived_weights_.find(value.sources.size() == 1 ? value.sources.front() : value.id);
    if (derived == derived_weights_.end()) return std::nullopt;
    return WeightUse{&value, derived->second.named, has_few_bits || derived->second.has_few_bits};
  }

  void add_results_of(const OpInstance& instance) {
    Activation result{.op = instance.op, .instance = &instance};
    bool reads_other = false;
    run_.inputs(instance, values_);
    for (const Value* input : values_) {
      const std::size_t parents = result.parents.size();
      if (const auto weight = as_weight(*input)) {
        result.weights.push_back(*weight);
        continue;
      }
      resolve(*input, result.parents);
      reads_other |= result.parents.size() == parents && !trace_.layout(*input).shape.empty();
    }
    // A token that the model has chosen enters it like any other.
    const auto is_index = [&](ActivationId id) { return !is_floating(trace_.layout(*all_[id].value).dtype); };
    const StorageId table = values_.empty() ? 0 : values_.front()->storage;
    if (tables_.contains(table) && !result.parents.empty() && std::ranges::all_of(result.parents, is_index)) {
      result.parents.clear();
      reads_other = true;
    }
    const bool is_entry = begins_with_rows_ && run_.meaning(*instance.op).has(kAppliesWeight) &&
                          !instance.op->outputs.empty() && trace_.rows.contains(instance.op->outputs.front().value);
    if (result.parents.empty() && result.weights.empty() && !is_entry) return;
    run_.outputs(instance, values_);
    for (const Value* output : values_) {
      if (run_.named().containing(*output) || trace_.is_opaque(*output)) continue;
      if (!result.parents.empty() || reads_other) {
        if (result.parents.empty()) tables_.insert(table);
        result.value = output;
        add(result);
        continue;
      }
      WeightUse largest = std::ranges::max(result.weights, {},
                                           [&](const WeightUse& use) { return run_.named_tensors()[use.named].count; });
      largest.has_few_bits = std::ranges::any_of(result.weights, &WeightUse::has_few_bits);
      derived_weights_[output->id] = largest;
    }
  }

  bool is_large(ActivationId id) const {
    return trace_.element_count(*all_[id].value) > 1 && is_floating(trace_.layout(*all_[id].value).dtype);
  }

  void note_returns(const StepIndex& step) {
    bool has_calls = false;
    for (const ModuleCall& call : std::ranges::equal_range(trace_.module_calls, step.number, {}, &ModuleCall::step)) {
      std::vector<ActivationId> returned;
      for (const ValueId id : call.outputs) {
        if (const Value* value = trace_.find_value(id)) resolve(*value, returned);
      }
      std::erase_if(returned, [&](ActivationId id) { return !is_large(id); });
      if (returned.empty()) continue;
      has_calls = true;
      Activation& first = all_[returned.front()];
      if (!call.is_outermost || first.returned_by == 0) first.returned_by = call.module;
      if (!call.is_outermost) continue;
      all_[std::ranges::max(returned, {}, [&](auto id) { return all_[id].op->id; })].is_output = true;
      for (const ActivationId id : returned) all_[id].is_returned = true;
    }
    if (!has_calls) infer_returns();
  }

  // For recordings without calls, and for programs without modules.
  void infer_returns() {
    std::optional<ActivationId> last;
    for (ActivationId id = 0; id < all_.size(); ++id) {
      for (const ActivationId parent : all_[id].parents) {
        if (all_[parent].op->module != all_[id].op->module) all_[parent].returned_by = all_[parent].op->module;
      }
      if (!is_large(id) || (all_[id].op->module != 0) != trace_.is_model_output(*all_[id].value)) continue;
      if (!last || all_[id].op->module != 0 || all_[*last].op->module == 0) last = id;
    }
    if (last) all_[*last].is_output = true;
  }

  void find_sites() {
    std::unordered_map<std::uint64_t, std::uint32_t> occurrences;
    std::unordered_map<std::uint64_t, std::uint32_t> by_key;
    std::vector<std::uint64_t> modules;
    modules.reserve(trace_.modules.size());
    for (const Module& module : trace_.modules) modules.push_back(hash_text(unwrapped_path(trace_.text(module.path))));
    // Views were added as they were read, and another program may read them in another order.
    std::vector<Activation*> as_made;
    as_made.reserve(all_.size());
    for (Activation& activation : all_) as_made.push_back(&activation);
    std::ranges::sort(as_made, {}, &Activation::value);
    for (Activation* const made : as_made) {
      Activation& activation = *made;
      const Op& op = *activation.op;
      std::uint64_t key = mix_hash(modules[op.module], hash_text(run_.meaning(op).name));
      key =
          mix_hash(mix_hash(key, activation.width), hash_text(trace_.text(trace_.frames[line_of(trace_, op)].source)));
      key = mix_hash(key, ++occurrences[mix_hash(key, activation.batch)]);
      const auto [site, is_new] = by_key.try_emplace(key, result_.sites_.size());
      if (is_new) result_.sites_.push_back({key});
      activation.site = site->second;
      result_.sites_[activation.site].members.push_back(result_.id_of(activation));
    }
    for (ActivationSite& site : result_.sites_)
      std::ranges::stable_sort(site.members, {}, [&](auto id) { return all_[id].batch; });
  }

  Activations& result_;
  std::vector<Activation>& all_;
  const RunIndex& run_;
  const Trace& trace_;
  std::unordered_map<ValueId, WeightUse> derived_weights_;
  std::vector<const Value*> values_;
  std::unordered_set<StorageId> tables_;  // in which tokens have been looked up, as opposed to the experts' weights
  bool begins_with_rows_ = false;
};

Activations::Activations(const RunIndex& run, const StepIndex& step) : run_(run) { ActivationFinder(*this).run(step); }

const WeightUse* largest_weight(const Activations& run, const Activation& activation) {
  const auto found = std::ranges::max_element(
      activation.weights, {}, [&](const WeightUse& use) { return run.trace().element_count(*use.value); });
  return found == activation.weights.end() ? nullptr : &*found;
}

std::uint32_t Activations::batch_of(std::uint64_t token) const {
  return static_cast<std::uint32_t>(std::ranges::upper_bound(batches_, token, {}, &Batch::first_token) -
                                    batches_.begin() - 1);
}

const Activation* Activations::member(const ActivationSite& site, std::uint32_t batch) const {
  const auto found = std::ranges::lower_bound(site.members, batch, {}, [&](ActivationId id) { return all_[id].batch; });
  return found != site.members.end() && all_[*found].batch == batch ? &all_[*found] : nullptr;
}

std::optional<ActivationId> Activations::find(const Value& value) const {
  const auto found = by_value_.find(&value);
  return found == by_value_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace opscope
