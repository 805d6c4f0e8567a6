#include "trace/summary_file.h"

#include <algorithm>
#include <bit>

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

// A second optimizer may end the same step again.
void add_figures(const StepFigures& figures, const std::vector<std::string>& names, std::vector<StepSummary>& all) {
  if (!all.empty() && figures.step < all.back().step) throw MalformedRecord("its steps are out of order");
  StepSummary& summary = !all.empty() && all.back().step == figures.step ? all.back() : all.emplace_back();
  summary.step = figures.step;
  summary.time_ns = figures.time_ns;
  if (figures.loss != 0) summary.loss = to_number(figures.loss);
  if (figures.gradient_norm != 0) summary.gradient_norm = to_number(figures.gradient_norm);
  if (figures.loss_scale != 0) summary.loss_scale = to_number(figures.loss_scale);
  for (const auto& [module, gradient, parameters] : figures.modules) {
    if (module >= names.size()) throw MalformedRecord("it names an unknown module");
    summary.modules.push_back({names[module], to_number(gradient), to_number(parameters)});
  }
}

}  // namespace

std::filesystem::path summary_path(const std::filesystem::path& process_folder) {
  return process_folder / "summary.ops";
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
  constexpr std::uint64_t kBytesOfStep = 40;
  if (!steps_.takes_next()) return;
  encoder_.clear();
  std::vector<ModuleFigures> modules;
  if (!summary.modules.empty() && modules_.takes_next()) {
    for (const auto& [module, gradient, parameters] : summary.modules) {
      const auto [name, is_new] = names_.try_emplace(module, names_.size() + 1);
      if (is_new) encoder_.put_record(Text{name->second, module});
      modules.push_back({name->second, to_figure(gradient), to_figure(parameters)});
    }
  }
  encoder_.put_record(StepFigures{summary.step, summary.time_ns, to_figure(summary.loss),
                                  to_figure(summary.gradient_norm), to_figure(summary.loss_scale), modules});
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
