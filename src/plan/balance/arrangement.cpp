#include "plan/balance/arrangement.h"

#include <algorithm>
#include <limits>

#include "plan/format.h"

namespace opscope::plan {
namespace {

constexpr std::size_t kMostMixes = 20'000'000;

void keep_unbeaten(std::vector<Mix>& mixes) {
  std::ranges::stable_sort(mixes, [](const Mix& a, const Mix& b) { return a.cost.saved < b.cost.saved; });
  std::vector<Mix> kept;
  for (const Mix& mix : mixes) {
    if (!kept.empty() && mix.cost.total() >= kept.back().cost.total() * (1 - kRounding)) continue;
    if (!kept.empty() && mix.cost.saved == kept.back().cost.saved) kept.pop_back();
    kept.push_back(mix);
  }
  mixes = std::move(kept);
}

}  // namespace

Catalog::Catalog(const Problem& problem) : problem_(problem) {
  for (int stage = 0; stage < problem.pipeline.stages; ++stage)
    moments_.push_back(peak_moments(problem.pipeline, stage));
  for (const LayerKind& kind : problem.layers.kinds) {
    kind_starts_.push_back(static_cast<int>(kind_of_.size()));
    kind_of_.insert(kind_of_.end(), kind.count, static_cast<int>(kind_starts_.size()) - 1);
  }
}

const Menu& Catalog::menu(int first, int count) {
  if (count == 0) {
    first = 0;
  } else if (!problem_.rule && kind_of_[first] == kind_of_[first + count - 1]) {
    first = kind_starts_[kind_of_[first]];
  }
  const long key = long{first} << 32 | count;
  if (const auto found = menus_.find(key); found != menus_.end()) return found->second;
  Menu result;
  if (count == 0) {
    result.mixes.emplace_back();
  } else {
    const Menu& shorter = menu(first, count - 1);
    const int last = first + count - 1;
    const LayerKind& kind = problem_.layers.kinds[kind_of_[last]];
    result.lasting = shorter.lasting + kind.memory;
    for (const Recompute type : kRecomputeTypes) {
      const std::optional<CellCost>& cost = kind.costs[type];
      if (!cost || (problem_.rule && problem_.rule(last, count - 1) != type)) continue;
      for (const Mix& rest : shorter.mixes)
        result.mixes.emplace_back(Mix{rest.cost, &rest, kind_of_[last], type}).cost.add(*cost, 1);
    }
    keep_unbeaten(result.mixes);
  }
  mixes_ += result.mixes.size();
  if (mixes_ > kMostMixes) fail("{} layers in one chunk are too many to balance", count);
  result.id = static_cast<int>(menus_.size());
  return menus_[key] = std::move(result);
}

Arrangement::Arrangement(Catalog& catalog, std::vector<int> layers)
    : catalog_(&catalog),
      layers_(std::move(layers)),
      menus_(layers_.size()),
      choices_(layers_.size()),
      cells_(layers_.size()) {
  for (int cell = 0, first = 0; cell < std::ssize(layers_); first += layers_[cell++]) {
    menus_[cell] = &catalog.menu(first, layers_[cell]);
    choose(cell, 0);
  }
}

void Arrangement::choose(int cell, int choice) {
  choices_[cell] = choice;
  cells_[cell] = menus_[cell]->mixes[choice].cost;
  if (cell == 0) cells_[cell].add(catalog_->problem().layers.head, 1);
  if (cell + 1 == std::ssize(cells_)) cells_[cell].add(catalog_->problem().layers.tail, 1);
}

void Arrangement::move_layer(int from, int to, std::vector<int>& changed_stages) {
  --layers_[from];
  ++layers_[to];
  const auto refresh = [&](int cell, int first) {
    const Menu* const menu = &catalog_->menu(first, layers_[cell]);
    if (menu == menus_[cell]) return;
    menus_[cell] = menu;
    choose(cell, 0);
    const int stage = pipeline().stage_of(cell);
    if (std::ranges::count(changed_stages, stage) == 0) changed_stages.push_back(stage);
  };
  if (!catalog_->depends_on_position()) {
    refresh(from, 0);
    refresh(to, 0);
    return;
  }
  for (int cell = 0, first = 0; cell <= std::max(from, to); first += layers_[cell++]) {
    if (cell >= std::min(from, to)) refresh(cell, first);
  }
}

void Arrangement::copy_stage(const Arrangement& other, int stage) {
  for (int chunk = 0; chunk < pipeline().chunks; ++chunk) {
    const int cell = pipeline().cell_of(chunk, stage);
    layers_[cell] = other.layers_[cell];
    menus_[cell] = other.menus_[cell];
    choices_[cell] = other.choices_[cell];
    cells_[cell] = other.cells_[cell];
  }
}

double Arrangement::lasting(int stage) const {
  double memory = catalog_->problem().fixed_memory(stage);
  for (int chunk = 0; chunk < pipeline().chunks; ++chunk) memory += menus_[pipeline().cell_of(chunk, stage)]->lasting;
  return memory;
}

double Arrangement::peak(int stage) const {
  double saved = 0;
  for (const LiveSet& moment : catalog_->moments(stage))
    saved = std::max(saved, saved_at(moment, pipeline(), cells_, stage));
  return lasting(stage) + saved;
}

bool Arrangement::fits() const {
  for (int stage = 0; stage < pipeline().stages; ++stage) {
    if (!fits(stage)) return false;
  }
  return true;
}

int Arrangement::fastest_fitting(int cell) const {
  const int stage = pipeline().stage_of(cell);
  const std::vector<Mix>& mixes = menus_[cell]->mixes;
  const double free = limit() - lasting(stage);
  double growth = std::numeric_limits<double>::infinity();
  for (const LiveSet& moment : catalog_->moments(stage)) {
    const double room = free - saved_at(moment, pipeline(), cells_, stage);
    const double live = moment[cell / pipeline().stages];
    if (live > 0) growth = std::min(growth, room / live);
    if (live == 0 && room < 0) return -1;
  }
  const double most = mixes[choices_[cell]].cost.saved + growth;
  return static_cast<int>(std::ranges::upper_bound(mixes, most, {}, [](const Mix& mix) { return mix.cost.saved; }) -
                          mixes.begin()) -
         1;
}

bool Arrangement::improve_pair(int first, int second) {
  const auto time = [&] { return cells_[first].total() + cells_[second].total(); };
  const double before = time();
  double least = before;
  std::array best = {choices_[first], choices_[second]};
  for (int choice = 0; choice < choices(first); ++choice) {
    choose(first, choice);
    const int other = fastest_fitting(second);
    if (other < 0) break;
    choose(second, other);
    if (time() < least * (1 - kRounding)) {
      least = time();
      best = {choice, other};
    }
  }
  choose(first, best[0]);
  choose(second, best[1]);
  return least < before;
}

bool Arrangement::settle(int stage) {
  const int chunks = pipeline().chunks;
  const auto cell = [&](int chunk) { return pipeline().cell_of(chunk, stage); };
  for (int chunk = 0; chunk < chunks; ++chunk) choose(cell(chunk), 0);
  if (!fits(stage)) return false;
  if (chunks == 1 || catalog_->problem().rule) {
    choose(stage, std::max(0, fastest_fitting(stage)));
    return true;
  }
  std::vector<int> key(chunks + 1, stage);
  for (int chunk = 0; chunk < chunks; ++chunk) key[chunk] = menus_[cell(chunk)]->id;
  std::vector<int>& known = catalog_->settled[key];
  for (bool improves = known.empty(); improves;) {
    improves = false;
    for (int second = chunks - 1; second > 0; --second) {
      for (int first = 0; first < second; ++first) improves |= improve_pair(cell(first), cell(second));
    }
  }
  for (int chunk = 0; chunk < chunks; ++chunk) {
    if (std::ssize(known) == chunk) known.push_back(choices_[cell(chunk)]);
    choose(cell(chunk), known[chunk]);
  }
  return true;
}

Placement Arrangement::placement() const {
  Placement result(pipeline().cells(), static_cast<int>(catalog_->problem().layers.kinds.size()));
  for (int cell = 0; cell < result.cells(); ++cell) {
    for (const Mix* mix = &menus_[cell]->mixes[choices_[cell]]; mix->rest != nullptr; mix = mix->rest) {
      ++result.at(cell, mix->kind, mix->type);
    }
  }
  return result;
}

}  // namespace opscope::plan
