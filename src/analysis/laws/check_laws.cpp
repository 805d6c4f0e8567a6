#include "analysis/laws/check_laws.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace opscope {
namespace {

using laws::Verdicts;

Breach breach_of(const Finding& finding) { return finding.as<BrokenLaw>().breach; }

// Each graph costs time in proportion to its step, which may be the whole run.
std::vector<laws::LossGraph> graphs_of_samples(const laws::Training& training) {
  constexpr std::size_t kMostOps = 100'000;
  constexpr std::size_t kFewestGraphs = 4;
  std::vector<laws::LossGraph> graphs;
  std::size_t ops = 0;
  const auto sample = training.sampled_passes();
  for (const laws::Pass* pass : sample) {
    if (ops > kMostOps && graphs.size() + 1 >= kFewestGraphs && pass != sample.back()) continue;
    ops += graphs.emplace_back(training, *pass).ops().size();
  }
  return graphs;
}

// One rank's leap reaches the others through the gradients, in that step or the next.
void keep_first_spikes(Verdicts& verdicts, std::size_t ranks) {
  constexpr std::uint64_t kStepsToSpread = 8;
  std::vector<std::pair<Finding, bool>> spikes;
  for (auto* list : {&verdicts.findings, &verdicts.suspicions}) {
    const auto own = std::ranges::stable_partition(*list, [](const Finding& one) { return !is_spike(breach_of(one)); });
    for (Finding& spike : own) spikes.emplace_back(std::move(spike), list == &verdicts.findings);
    list->erase(own.begin(), own.end());
  }
  std::ranges::stable_sort(spikes, {}, [](const auto& one) {
    const Finding& finding = one.first;
    const std::uint64_t leap_step = finding.as<BrokenLaw>().spike.value_or(Spike{}).step;
    return std::tuple(finding.op.step, breach_of(finding) >= Breach::kSpikeFromOtherRank, leap_step, !one.second);
  });
  std::optional<std::uint64_t> last;
  for (auto& [finding, is_sure] : spikes) {
    if (last && finding.op.step < *last + kStepsToSpread) continue;
    BrokenLaw& evidence = finding.as<BrokenLaw>();
    if (!evidence.spike) continue;
    Spike& spike = *evidence.spike;
    spike.is_of_one_rank = ranks > 1 && evidence.ranks.size() == 1;
    // Of many ranks, some will have a hard batch. That matters if it would show in their mean.
    if (spike.is_of_one_rank && !spike.is_kept &&
        std::abs(spike.value) < static_cast<double>(ranks) * std::abs(spike.usual))
      continue;
    last = finding.op.step;
    (is_sure ? verdicts.findings : verdicts.suspicions).push_back(std::move(finding));
  }
}

}  // namespace

std::optional<ProcessLaws> check_laws(const Trace& trace, StepRange steps, bool has_other_ranks) {
  if (trace.is_dump() || trace.is_dry_run()) return std::nullopt;
  const laws::Training training(trace, steps);
  ProcessLaws process;
  // One step, with another's weights around it, shows no habit of the program.
  if (trace.is_watched() || trace.is_replay()) {
    laws::tell_watched_spikes(training, process.verdicts);
    return process;
  }
  if (training.passes.empty() && training.updates.empty() && trace.step_ends.empty()) return std::nullopt;
  const auto note = [&](Law law, bool is_checked) { (is_checked ? process.checked : process.unchecked).insert(law); };
  Verdicts& own = process.verdicts;
  const bool has_flow = !trace.skips_ops() && !training.passes.empty();
  const std::vector<laws::LossGraph> graphs = has_flow ? graphs_of_samples(training) : std::vector<laws::LossGraph>();
  if (!trace.skips_ops()) laws::check_missing_update(training, own);
  laws::check_learning_rate(training, own);
  if (has_flow) {
    for (const auto check :
         {laws::check_lost_gradients, laws::check_stale_gradients, laws::check_clipping, laws::check_untrained,
          laws::check_rounding, laws::check_dead_layers, laws::check_unscaling, laws::check_training_mode})
      check(training, own);
    for (const laws::LossGraph& graph : graphs) {
      laws::check_broadcasting(graph, own);
      laws::check_double_softmax(graph, own);
    }
    if (laws::check_recomputation(training, own)) note(Law::kRecomputationRepeats, true);
    laws::check_labels(graphs, own);
    laws::check_batches(graphs, own);
    if (has_other_ranks) process.replica = laws::describe_replica(training, graphs);
  }
  note(Law::kNoLeap, laws::check_spikes(training, own));

  const std::size_t updates = has_flow ? training.updates.size() : 0;
  const std::size_t passes = has_flow ? training.passes.size() : 0;
  const bool sees_ops = !graphs.empty() && std::ranges::none_of(graphs, &laws::LossGraph::hides_ops);
  note(Law::kGradientsAreUsed, updates > laws::kFewestRepeats && trace.selection.every == 1);
  note(Law::kParametersAreTrained, passes > laws::kFewestRepeats && trace.step_ends.size() > laws::kFewestRepeats);
  note(Law::kUpdatesMove, updates >= laws::kFewestUnchanged);
  if (!sees_ops) note(Law::kRecomputationRepeats, false);
  note(Law::kBatchesChange, passes >= laws::kFewestUnchanged);
  note(Law::kTrainingMode, updates > laws::kFewestRepeats && !trace.module_calls.empty());
  note(Law::kLossComparesAlike, sees_ops);
  return process;
}

void LawCheck::add(ProcessLaws process, std::uint32_t rank) {
  training_ranks_.insert(rank);
  checked_.merge(process.checked);
  unchecked_.merge(process.unchecked);
  if (process.replica) replicas_.add(*std::move(process.replica));
  merge(std::move(process.verdicts), rank);
}

void LawCheck::merge(Verdicts own, std::uint32_t rank) {
  for (const auto list : {&Verdicts::findings, &Verdicts::suspicions}) {
    for (Finding& finding : own.*list) {
      const auto alike = std::ranges::find_if(verdicts_.*list, [&](const Finding& other) {
        return breach_of(other) == breach_of(finding) && is_same_line(other.op, finding.op) &&
               (!is_spike(breach_of(other)) || other.op.step == finding.op.step);
      });
      Finding& kept = alike != (verdicts_.*list).end() ? *alike : (verdicts_.*list).emplace_back(std::move(finding));
      std::vector<std::uint64_t>& ranks = kept.as<BrokenLaw>().ranks;
      if (ranks.empty() || ranks.back() != rank) ranks.push_back(rank);
    }
  }
}

void LawCheck::conclude(Diagnosis& diagnosis) {
  constexpr std::size_t kMostOfOneKind = 5;
  if (training_ranks_.size() > 1 && diagnosis.observation == Observation::kOps)
    (replicas_.conclude(verdicts_) ? checked_ : unchecked_).insert(Law::kReplicasAgree);
  keep_first_spikes(verdicts_, training_ranks_.size());
  // A leap on the way to a NaN is part of that story, and what follows one is its consequence.
  if (const Finding* damage = diagnosis.first(FindingKind::kNonFinite)) {
    std::ranges::move(std::exchange(verdicts_.findings, {}), std::back_inserter(verdicts_.suspicions));
    std::erase_if(verdicts_.suspicions, [&](const Finding& one) { return one.op.step >= damage->op.step; });
  }
  for (auto [from, to] :
       {std::pair(&verdicts_.findings, &diagnosis.findings), std::pair(&verdicts_.suspicions, &diagnosis.suspicions)}) {
    // Spikes stay in the order of their steps.
    std::ranges::stable_sort(*from, {}, [](const Finding& one) {
      return is_spike(breach_of(one)) ? Breach::kSpikeFromBatch : breach_of(one);
    });
    std::map<Breach, std::size_t> told;
    for (Finding& finding : *from) {
      if (++told[breach_of(finding)] <= kMostOfOneKind) to->push_back(std::move(finding));
    }
  }
  diagnosis.checked.assign(checked_.begin(), checked_.end());
  std::ranges::set_difference(unchecked_, checked_, std::back_inserter(diagnosis.unchecked));
}

}  // namespace opscope
