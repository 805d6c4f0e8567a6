// Batches change from one pass to the next.
#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

#include "analysis/laws/batch.h"
#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

void judge_loader(const LossGraph& graph, const Batch& batch, std::uint64_t first_step, BrokenLaw evidence,
                  Verdicts& verdicts) {
  const Training& training = graph.training();
  const auto iterators = training.events(LoopEventKind::kNewIterator);
  const OpId made = batch.op != nullptr ? batch.op->id : graph.pass().event->after_op;
  const auto next = std::ranges::upper_bound(iterators, made - 1, {}, &LoopEvent::after_op);
  if (next == iterators.begin()) return;
  const LoopEvent& iterator = **std::prev(next);
  // The whole data set is one batch.
  if (iterator.count == 1) return;
  evidence.usual = static_cast<double>(iterator.count);
  const auto restarts = static_cast<std::uint64_t>(std::ranges::count(iterators, iterator.stack, &LoopEvent::stack));
  const bool starts_again = restarts * 2 >= evidence.total;
  if (starts_again) evidence.breach = Breach::kNewIterator;
  OpPlace place = starts_again ? training.locate(iterator) : locate_batch(graph, batch);
  place.step = first_step;
  verdicts.add(finding_if(starts_again && iterator.count > 1), std::move(place), std::move(evidence));
}

void judge_line(std::span<const LossGraph* const> graphs, Verdicts& verdicts) {
  const LossGraph& last = *graphs.back();
  const Training& training = last.training();
  const auto passes = static_cast<std::uint64_t>(std::ranges::count(
      training.passes, last.pass().event->stack, [](const Pass& pass) { return pass.event->stack; }));
  const auto batch = batch_of(last);
  // A line search evaluates one batch many times.
  if (!batch || graphs.front()->pass().event->step + kFewestUnchanged > last.pass().event->step + 1) return;
  // The first may differ, if each step seeds the generator for the next.
  if (batch_of(*graphs.front()).value_or(Batch{}).checksum != batch->checksum) graphs = graphs.subspan(1);
  bool is_one_tensor = true;
  for (const LossGraph* graph : graphs) {
    const auto other = batch_of(*graph);
    if (!other || other->checksum != batch->checksum) return;
    is_one_tensor &= other->value->storage == batch->value->storage;
  }
  const std::uint64_t first_step = graphs.front()->pass().event->step;
  BrokenLaw evidence{Breach::kRepeatedBatch, graphs.size(), passes};
  evidence.tensors = {summarize(training.trace, *batch->value)};
  const bool is_from_worker =
      batch->op == nullptr && !is_one_tensor && training.events(LoopEventKind::kBatch).size() >= passes;
  if (batch->source == BatchSource::kLoader || is_from_worker)
    return judge_loader(last, *batch, first_step, evidence, verdicts);
  // Training on all the data at once reads one tensor, or converts one array, again and again.
  if (batch->source != BatchSource::kDrawn && batch->source != BatchSource::kSliced) return;
  if (batch->source == BatchSource::kDrawn) evidence.breach = Breach::kSameDraw;
  OpPlace place = locate_batch(last, *batch);
  place.step = first_step;
  verdicts.add(Level::kSuspicion, std::move(place), std::move(evidence));
}

// Unlike an update that takes two passes over one batch, each of these was fetched anew.
void check_duplicates(std::span<const LossGraph* const> graphs, Verdicts& verdicts) {
  if (graphs.size() <= 4) return;
  const auto is_twice = [&](std::size_t at) {
    const auto first = batch_of(*graphs[at]);
    const auto second = batch_of(*graphs[at + 1]);
    const auto between = std::span(graphs[at]->pass().event, graphs[at + 1]->pass().event);
    return first && second && first->checksum == second->checksum && first->value->storage != second->value->storage &&
           std::ranges::count(between, LoopEventKind::kBatch, &LoopEvent::kind) == 1 &&
           std::ranges::count(between, LoopEventKind::kNewIterator, &LoopEvent::kind) == 0;
  };
  if (!is_twice(0) || !is_twice(2)) return;
  const auto first = batch_of(*graphs.front());
  const auto last = batch_of(*graphs.back());
  if (!first || !last || first->checksum == last->checksum) return;
  verdicts.add(Level::kSuspicion, locate_batch(*graphs.front(), *first), {Breach::kDuplicatedBatches});
}

// What one line's iterators gave at one place in their order.
struct Fetches {
  std::map<const LoopEvent*, std::uint64_t> checksums;  // by iterator
  const Value* example = nullptr;
};

// One loader of several may start again and again, or each update may take the same few batches.
void check_restarts(std::span<const LossGraph> graphs, Verdicts& verdicts) {
  const Training& training = graphs.front().training();
  const auto iterators = training.events(LoopEventKind::kNewIterator);
  const auto batches = training.events(LoopEventKind::kBatch);
  std::map<std::tuple<StackId, StackId, std::ptrdiff_t>, Fetches> places;
  for (const LossGraph& graph : graphs) {
    for (const Batch& tensor : loaded_tensors(graph)) {
      const auto fetch = std::ranges::lower_bound(batches, tensor.op->id, {}, &LoopEvent::after_op);
      const auto next = fetch == batches.end() ? iterators.begin() : std::ranges::upper_bound(iterators, *fetch);
      if (next == iterators.begin() || next == iterators.end()) continue;
      const LoopEvent* const iterator = *std::prev(next);
      const auto fetches_before = [&](const LoopEvent* end) {
        return std::count_if(iterator, end, [&](const LoopEvent& event) {
          return event.kind == LoopEventKind::kBatch && event.stack == (*fetch)->stack;
        });
      };
      // An epoch takes most of the batches.
      if (std::cmp_greater_equal(fetches_before(*next) * 2, iterator->count)) continue;
      Fetches& own = places[{iterator->stack, (*fetch)->stack, fetches_before(*fetch)}];
      own.checksums[iterator] += tensor.checksum;
      own.example = tensor.value;
    }
  }
  for (const auto& [place, own] : places) {
    const auto [first, checksum] = *own.checksums.begin();
    const auto restarts = static_cast<std::uint64_t>(std::ranges::count(iterators, first->stack, &LoopEvent::stack));
    const auto equal = static_cast<std::size_t>(std::ranges::count(own.checksums | std::views::values, checksum));
    if (restarts < kFewestUnchanged || equal < kFewestRepeats || equal != own.checksums.size()) continue;
    verdicts.add(Level::kSuspicion, training.locate(**std::ranges::find(iterators, first->stack, &LoopEvent::stack)),
                 {.breach = Breach::kRestartedLoader,
                  .count = restarts,
                  .usual = static_cast<double>(first->count),
                  .tensors = {summarize(training.trace, *own.example)}});
  }
}

}  // namespace

void check_batches(std::span<const LossGraph> graphs, Verdicts& verdicts) {
  std::map<StackId, std::vector<const LossGraph*>> lines;
  for (const LossGraph& graph : graphs) lines[graph.pass().event->stack].push_back(&graph);
  for (const auto& [stack, own] : lines) {
    judge_line(own, verdicts);
    check_duplicates(own, verdicts);
  }
  if (!graphs.empty() && !verdicts.has(Breach::kNewIterator)) check_restarts(graphs, verdicts);
}

}  // namespace opscope::laws
