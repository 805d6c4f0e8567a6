#include "trace/summary_file.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "trace/record_file.h"

namespace opscope {
namespace {

Figure to_figure(std::optional<double> number) {
  return number ? Figure{1} + std::bit_cast<std::uint32_t>(static_cast<float>(*number)) : 0;
}

std::optional<double> to_number(Figure figure) {
  if (figure == 0) return std::nullopt;
  return std::bit_cast<float>(static_cast<std::uint32_t>(figure - 1));
}

// Two optimizers may each have a part of one module.
void add_modules(const StepFigures& figures, const std::vector<std::string>& names, std::vector<ModuleNorms>& modules) {
  if (!figures.update_norms.empty() && figures.update_norms.size() != figures.modules.size())
    throw MalformedRecord("its updates are not those of its modules");
  const std::size_t earlier = modules.size();
  for (std::size_t i = 0; i < figures.modules.size(); ++i) {
    const auto& [module, gradient, parameters] = figures.modules[i];
    if (module >= names.size()) throw MalformedRecord("it names an unknown module");
    ModuleNorms norms{names[module], to_number(gradient), to_number(parameters),
                      to_number(figures.update_norms.empty() ? 0 : figures.update_norms[i])};
    const auto others = std::span(modules).first(earlier);
    if (const auto known = std::ranges::find(others, norms.module, &ModuleNorms::module); known != others.end()) {
      known->add(norms);
    } else {
      modules.push_back(std::move(norms));
    }
  }
}

// A second optimizer may end the same step again.
void add_figures(const StepFigures& figures, const std::vector<std::string>& names, std::vector<StepSummary>& all) {
  if (!all.empty() && figures.step < all.back().step) throw MalformedRecord("its steps are out of order");
  StepSummary& summary = !all.empty() && all.back().step == figures.step ? all.back() : all.emplace_back();
  summary.step = figures.step;
  summary.time_ns = figures.time_ns;
  if (figures.loss != 0) summary.loss = to_number(figures.loss);
  if (figures.gradient_norm != 0) summary.gradient_norm = to_number(figures.gradient_norm);
  if (figures.loss_scale != 0) summary.loss_scale = to_number(figures.loss_scale);
  summary.learning_rates.reserve(summary.learning_rates.size() + figures.learning_rates.size());
  for (const Figure rate : figures.learning_rates) summary.learning_rates.push_back(to_number(rate));
  add_modules(figures, names, summary.modules);
}

}  // namespace

void ModuleNorms::add(const ModuleNorms& more) {
  const auto together = [](std::optional<double> a, std::optional<double> b) {
    if (a && b) return std::optional(std::sqrt(*a * *a + *b * *b));
    return a ? a : b;
  };
  gradient = together(gradient, more.gradient);
  parameters = together(parameters, more.parameters);
  update = update && more.update ? together(update, more.update) : std::nullopt;
}

std::filesystem::path summary_path(const std::filesystem::path& process_folder) {
  return process_folder / "summary.ops";
}

// A step that several optimizers end is taken whole or not at all.
bool SummaryWriter::Thinning::takes(std::uint64_t step) {
  if (std::exchange(last_step_, step) != step) takes_last_ = offers_++ % stride_ == 0;
  return share_ != 0 && takes_last_;
}

void SummaryWriter::Thinning::spend(std::uint64_t bytes) {
  for (spent_ += bytes; share_ != 0 && spent_ >= share_; share_ /= 2) {
    spent_ -= share_;
    stride_ *= 4;
  }
}

SummaryWriter::SummaryWriter(const std::filesystem::path& process_folder, std::uint64_t max_bytes)
    : file_(summary_path(process_folder), WriteMethod::kMapped), steps_(max_bytes / 4 * 3), modules_(max_bytes / 4) {}

void SummaryWriter::note_moved_to(const std::filesystem::path& process_folder) {
  file_.note_moved_to(summary_path(process_folder));
}

void SummaryWriter::add(const StepSummary& summary) {
  constexpr std::uint64_t kBytesOfStep = 52;
  constexpr std::size_t kFewRates = 4;
  constexpr std::uint64_t kMostLeapsSpared = 8;
  if (!steps_.takes(summary.step) && (!summary.is_leap || spared_leaps_++ >= kMostLeapsSpared)) return;
  encoder_.clear();
  std::vector<ModuleFigures> modules;
  std::vector<Figure> updates;
  if (!summary.modules.empty() && modules_.takes(summary.step)) {
    modules.reserve(summary.modules.size());
    updates.reserve(summary.modules.size());
    for (const auto& [module, gradient, parameters, update] : summary.modules) {
      const auto [name, is_new] = names_.try_emplace(module, names_.size() + 1);
      if (is_new) encoder_.put_record(Text{name->second, module});
      modules.push_back({name->second, to_figure(gradient), to_figure(parameters)});
      updates.push_back(to_figure(update));
    }
  }
  // A rate for each layer goes with the layers, or it would crowd out the losses.
  std::vector<Figure> rates;
  if (!modules.empty() || summary.learning_rates.size() <= kFewRates) {
    rates.resize(summary.learning_rates.size());
    std::ranges::transform(summary.learning_rates, rates.begin(), to_figure);
  }
  encoder_.put_record(StepFigures{summary.step, summary.time_ns, to_figure(summary.loss),
                                  to_figure(summary.gradient_norm), to_figure(summary.loss_scale), modules, rates,
                                  updates});
  const std::uint64_t before = file_.size();
  file_.append(encoder_.bytes());
  const std::uint64_t bytes = file_.size() - before;
  const std::uint64_t own_bytes = modules.empty() ? bytes : std::min(bytes, kBytesOfStep);
  steps_.spend(own_bytes);
  modules_.spend(bytes - own_bytes);
}

StoredSummaries read_summaries(const std::filesystem::path& process_folder) {
  StoredSummaries stored;
  if (process_folder.empty()) return stored;
  std::vector<std::string> names{""};
  stored.damage = read_record_file(summary_path(process_folder), [&](RecordType type, Decoder& fields) {
    if (type == Text::kType) names.emplace_back(fields.record<Text>().bytes);
    if (type == StepFigures::kType) add_figures(fields.record<StepFigures>(), names, stored.steps);
  });
  return stored;
}

std::optional<std::uint64_t> last_summarized_step(const std::filesystem::path& process_folder) {
  std::optional<std::uint64_t> last;
  skim_record_file(summary_path(process_folder), [&](RecordType type, Decoder& fields) {
    if (type == StepFigures::kType) last = fields.record<StepFigures>().step;
  });
  return last;
}

}  // namespace opscope
