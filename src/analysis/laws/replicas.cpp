#include "analysis/laws/replicas.h"

#include <algorithm>

#include "analysis/laws/batch.h"
#include "base/strings.h"

namespace opscope::laws {

namespace {

bool agree(const Checksum& a, const Checksum& b) { return a && a == b; }
bool differ(const Checksum& a, const Checksum& b) { return a && b && a != b; }

StackId remember(Replica& replica, const Trace& trace, const Op* op) {
  if (op == nullptr) return 0;
  if (!replica.places.contains(op->stack)) replica.places[op->stack] = locate(trace, *op);
  return op->stack;
}

void add_parameter(Replica& replica, const Training& training, const Parameter& parameter) {
  const Trace& trace = training.trace;
  const std::string_view placement = trace.text(parameter.label->placement);
  if (contains(placement, "Shard") || contains(placement, "Partial") || parameter.initial == nullptr) return;
  const auto [entry, is_new] = replica.parameters.try_emplace(training.name_of(parameter));
  // Two models may have a parameter of one name.
  ReplicatedParameter& own =
      is_new ? entry->second : replica.parameters[entry->first + '\0' + std::to_string(replica.parameters.size())];
  const OpId writer = written_values(trace, *parameter.initial).front()->op;
  own = {trace.element_count(*parameter.value),
         !placement.empty(),
         trace.digest(*parameter.initial),
         {remember(replica, trace, trace.find_op(writer)), writer}};
  own.last = trace.digest(*parameter.uses.back().after);
  own.states.reserve(parameter.uses.size());
  for (const Use& use : parameter.uses) {
    own.states.push_back({use.state->step, checksum_of(trace, use.after),
                          checksum_of(trace, use.chain.edit != nullptr ? use.chain.from_pass : use.gradient),
                          remember(replica, trace, use.chain.edit)});
  }
}

void add_exchanges(Replica& replica, const Training& training, std::span<const LossGraph> graphs) {
  const Trace& trace = training.trace;
  for (const LoopEvent* event : training.events(LoopEventKind::kReplication)) replica.wrapped_for = event->count;
  const std::uint64_t first_step = training.updates.front().event->step;
  replica.exchanges = std::ranges::any_of(trace.collectives, [&](const Collective& call) {
    return call.phase != Phase::kForward && call.step > first_step && call.elements > 1;
  });
  for (const LossGraph& graph : graphs) {
    replica.exchanges_activations |=
        std::ranges::any_of(graph.ops(), [&](const Op* op) { return trace.kind(*op) == OpKind::kCollective; });
  }
  // Local SGD lets the replicas part, and writes their mean into them between two updates.
  for (const Parameter& parameter : replica.exchanges ? training.parameters : std::span<const Parameter>()) {
    auto use = parameter.uses.begin();
    for (const Gradient& gradient : parameter.gradients) {
      while (use != parameter.uses.end() && use->update->event < gradient.pass->event) ++use;
      if (use == parameter.uses.begin()) continue;
      replica.averages_parameters |=
          differ(checksum_of(trace, std::prev(use)->after), checksum_of(trace, gradient.parameter));
    }
  }
}

// The excerpts of two ranks begin and end alike, and need not have the same steps between.
void keep_common_steps(Replica& replica, const Replica& other) {
  constexpr std::size_t kFirstBatches = 4;
  replica.batches.resize(std::min(replica.batches.size(), kFirstBatches));
  for (auto& [name, own] : replica.parameters) {
    const auto twin = other.parameters.find(name);
    std::erase_if(own.states, [&](const ReplicaState& state) {
      return twin == other.parameters.end() ||
             !std::ranges::binary_search(twin->second.states, state.step, {}, &ReplicaState::step);
    });
  }
  std::erase_if(replica.parameters, [](const auto& entry) { return entry.second.states.empty(); });
}

struct Parting {
  Breach breach = Breach::kGradientsNotAveraged;
  OpPlace place;
  std::uint64_t count = 0;
  bool has_equal_gradients = false;
};

// Nothing unless the two were meant to be the same, and end apart.
std::optional<Parting> parting_of(const Replica& first, const ReplicatedParameter& a, const Replica& second,
                                  const ReplicatedParameter& b) {
  const std::size_t count = std::min(a.states.size(), b.states.size());
  if (a.elements != b.elements || !a.initial || !b.initial) return std::nullopt;
  std::size_t at = count;
  while (at > 0 && a.states[at - 1].step == b.states[at - 1].step &&
         differ(a.states[at - 1].parameter, b.states[at - 1].parameter))
    --at;
  if (count - at < kFewestRepeats) return std::nullopt;
  const ReplicaState& own = a.states[at];
  const ReplicaState& other = b.states[at];
  Parting parting{.count = count - at, .has_equal_gradients = agree(own.gradient, other.gradient)};
  const bool is_declared = first.wrapped_for > 1 || a.is_declared;
  if (at == 0 && a.initial->checksum != b.initial->checksum) {
    // Shards and stages start apart too, and have other gradients.
    if (!agree(a.states[count - 1].gradient, b.states[count - 1].gradient) || !parting.has_equal_gradients)
      return std::nullopt;
    parting.breach = Breach::kStartedApart;
    // The rank that wrote to it last, as by loading a checkpoint that the others did not.
    const bool is_firsts = a.initialiser.second > b.initialiser.second;
    const StackId stack = (is_firsts ? a : b).initialiser.first;
    parting.place = stack != 0 ? (is_firsts ? first : second).places.at(stack) : second.update;
  } else if (parting.has_equal_gradients) {
    parting.breach = Breach::kUpdatedDifferently;
    parting.place = own.edit != 0     ? first.places.at(own.edit)
                    : other.edit != 0 ? second.places.at(other.edit)
                                      : second.update;
  } else {
    // The shards of a bias all start from 0.
    if (!is_declared && (a.initial->min == a.initial->max || first.exchanges_activations)) return std::nullopt;
    parting.place = second.backward;
  }
  parting.place.step = own.step;
  return parting;
}

}  // namespace

std::optional<Replica> describe_replica(const Training& training, std::span<const LossGraph> graphs) {
  if (training.updates.size() < kFewestRepeats || training.passes.empty()) return std::nullopt;
  Replica replica{.rank = training.trace.rank,
                  .backward = training.locate(*training.passes.front().event),
                  .update = training.locate(*training.updates.front().event),
                  .passes = training.passes.size(),
                  .is_excerpt = !training.trace.excerpt.empty()};
  add_exchanges(replica, training, graphs);
  for (const Parameter& parameter : training.parameters) {
    if (!parameter.uses.empty() && parameter.label != nullptr) add_parameter(replica, training, parameter);
  }
  replica.batches.reserve(graphs.size());
  for (const LossGraph& graph : graphs) {
    const auto batch = batch_of(graph);
    replica.batches.push_back(batch ? Checksum(batch->checksum) : std::nullopt);
    if (!batch || &graph != &graphs.back()) continue;
    replica.batch = locate_batch(graph, *batch);
    replica.batch.step = replica.backward.step;
    replica.has_loader = batch->source == BatchSource::kLoader;
  }
  return replica;
}

void ReplicaCheck::add(Replica replica) {
  if (!first_) {
    first_ = std::move(replica);
    return;
  }
  // A later process of one rank is a restart, or another job.
  if (first_->rank == replica.rank) return;
  std::optional<Replica> narrowed;
  if (first_->is_excerpt || replica.is_excerpt) {
    keep_common_steps(replica, *first_);
    keep_common_steps(narrowed.emplace(*first_), replica);
  }
  const Replica& first = narrowed ? *narrowed : *first_;
  ++others_;
  const bool has_same_data =
      replica.batches.size() > kFewestRepeats && std::ranges::equal(replica.batches, first.batches, agree);
  with_same_data_ += has_same_data ? 1 : 0;
  if (!first.averages_parameters && !replica.averages_parameters) compare_parameters(first, replica);
}

void ReplicaCheck::compare_parameters(const Replica& first, const Replica& other) {
  std::map<Breach, std::pair<Parting, BrokenLaw>> partings;
  std::size_t compared = 0;
  for (const auto& [name, own] : first.parameters) {
    const auto twin = other.parameters.find(name);
    if (twin == other.parameters.end()) continue;
    compared += own.states.back().gradient ? 1 : 0;
    has_own_parameters_ |= differ(own.states.back().parameter, twin->second.states.back().parameter);
    const auto parting = parting_of(first, own, other, twin->second);
    if (!parting) continue;
    BrokenLaw& evidence =
        partings.try_emplace(parting->breach, *parting, BrokenLaw{parting->breach, parting->count, own.states.size()})
            .first->second.second;
    evidence.parameters.push_back(name.substr(0, name.find('\0')));
    const std::optional<Digest>& last = twin->second.last;
    if (own.last && last && own.last->l2() > 0)
      evidence.seen = std::max(evidence.seen, static_cast<double>(sketch_distance(*own.last, *last) / own.last->l2()));
  }
  for (auto& [breach, entry] : partings) {
    auto& [parting, evidence] = entry;
    // Within DDP for some of the ranks, or beside other parameters that agree, each rank may have experts of its own.
    const bool is_whole_model =
        first.wrapped_for > other.rank && evidence.parameters.size() >= compared && !first.exchanges_activations;
    if (found_.has(breach)) continue;
    evidence.ranks = {first.rank, other.rank};
    found_.add(finding_if(parting.has_equal_gradients || is_whole_model), std::move(parting.place),
               std::move(evidence));
  }
}

bool ReplicaCheck::conclude(Verdicts& verdicts) {
  std::ranges::move(found_.findings, std::back_inserter(verdicts.findings));
  std::ranges::move(found_.suspicions, std::back_inserter(verdicts.suspicions));
  // The ranks of one tensor-parallel group rightly read the same.
  if (first_ && others_ != 0 && with_same_data_ == others_ && first_->exchanges && !first_->exchanges_activations &&
      !has_own_parameters_) {
    verdicts.add(finding_if(first_->has_loader && first_->wrapped_for == others_ + 1), first_->batch,
                 {.breach = Breach::kSameData,
                  .count = first_->batches.size(),
                  .total = first_->passes,
                  .seen = static_cast<double>(others_ + 1)});
  }
  return others_ != 0;
}

}  // namespace opscope::laws
