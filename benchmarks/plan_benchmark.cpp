// CPU time of the closed-form screen, of whole searches and of balancing.
#include <benchmark/benchmark.h>

#include "plan/balance/balance.h"
#include "plan/search/search.h"
#include "plan/search/space.h"

namespace opscope::plan {
namespace {

Setup setup_of(const char* model, const char* gpus, const char* seq, const char* batch, const char* framework) {
  return read_setup(
      {model, {{"gpus", gpus}, {"seq", seq}, {"global_batch", batch}, {"hardware", "h100"}, {"framework", framework}}});
}

Setup llama(const char* framework) { return setup_of("llama-3.1-405b", "16384", "8192", "2048", framework); }
Setup deepseek(const char* framework) { return setup_of("deepseek-v3", "2048", "4096", "15360", framework); }

// Every layout of the space, unpruned, with a cost model that starts cold.
void screen(benchmark::State& state, Setup setup) {
  const Space space(setup, 8, 0);
  Refusals ignored;
  long layouts = 0;
  while (state.KeepRunning()) {
    CostModel costs(setup);
    const auto screen_one = [&](const ParallelLayout& layout) {
      benchmark::DoNotOptimize(costs.screen(layout));
      ++layouts;
    };
    for (const ParallelLayout& division : space.divisions()) {
      space.for_each_family(division, ignored,
                            [&](const ParallelLayout& family) { space.for_each_member(family, ignored, screen_one); });
    }
  }
  state.SetItemsProcessed(layouts);
}

void search_on_one_core(benchmark::State& state, Setup setup) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(search(setup, {.threads = 1}));
}

void balance_layers(benchmark::State& state, const Pipeline& pipeline, int layers, double budget) {
  LayerKind body{"body", layers, 1700};
  body.costs = {CellCost{100, 200, 100, 0, 1000}, CellCost{100, 200, 100, 8, 740}, CellCost{100, 200, 100, 25, 520},
                CellCost{100, 200, 100, 33, 400}, CellCost{100, 200, 100, 100, 32}};
  const Problem problem{{{body}, {13, 26}, {113, 226}, 9000, 6000}, pipeline, budget};
  while (state.KeepRunning()) benchmark::DoNotOptimize(balance(problem));
}

BENCHMARK_CAPTURE(screen, llama_405b, llama("megatron"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(screen, deepseek_v3, deepseek("megatron"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(search_on_one_core, llama_405b, llama("megatron"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(search_on_one_core, deepseek_v3, deepseek("megatron"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(search_on_one_core, llama_405b_generic, llama("generic"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(search_on_one_core, deepseek_v3_generic, deepseek("generic"))->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(balance_layers, 16x3, Pipeline{Schedule::kInterleaved, 16, 3, 32}, 96, 56000)
    ->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(balance_layers, 64x4, Pipeline{Schedule::kInterleaved, 64, 4, 128}, 768, 200000)
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace opscope::plan

BENCHMARK_MAIN();
