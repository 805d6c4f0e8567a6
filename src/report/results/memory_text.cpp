#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/sizes.h"
#include "report/findings/wording.h"
#include "report/op_text.h"
#include "report/results/memory_report.h"
#include "report/text.h"
#include "report/warning_text.h"

namespace opscope {
namespace {

std::string category_text(std::size_t category) {
  std::string name(kMemoryCategoryNames[category]);
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string row(std::uint64_t bytes, std::uint64_t whole, std::string_view label) {
  const double share = 100 * static_cast<double>(bytes) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
  return fmt::format("  {:>9} {:3.0f}%  {}\n", size_text(bytes), share, label);
}

std::string mostly(const CategoryBytes& bytes) {
  const auto* largest = std::ranges::max_element(bytes.bytes);
  const std::string name = category_text(static_cast<std::size_t>(largest - bytes.bytes.data()));
  return *largest == bytes.total() ? name : *largest * 2 > bytes.total() ? "mostly " + name : "mixed";
}

std::string moment_text(const OpPlace& place) {
  constexpr std::string_view kPhases[] = {"forward pass", "backward pass", "update", "input"};
  std::string text = fmt::format("in the {} of step {}", kPhases[static_cast<std::size_t>(place.phase)], place.step);
  if (!place.name.empty()) text += ", at " + printable(place.name);
  if (!place.module.empty()) text += " in " + module_text(place);
  return text;
}

std::string line_text(const OpPlace& place) {
  constexpr std::size_t kLongestSource = 60;
  const SourceFrame* const line = place.line();
  if (line == nullptr) return "made before the recording, or by no op";
  return fmt::format("{}  {}", location_text(*line), shortened(printable(line->source), kLongestSource));
}

std::string source_of(const OpPlace& place) { return place.stack.empty() ? "" : source_text(place, "  "); }

// "layers.12.mlp" becomes "layers.*.mlp", or a deep model's table would only list its first layers.
std::string without_indices(std::string_view path) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(path, '.')) {
    const std::string_view name(part.begin(), part.end());
    const bool is_index = std::ranges::all_of(name, [](unsigned char digit) { return std::isdigit(digit) != 0; });
    // The parts of a Sequential have nothing in common.
    const bool is_last = name.data() + name.size() == path.data() + path.size();
    parts.push_back(is_index && !is_last ? "*" : name);
  }
  return fmt::to_string(fmt::join(parts, "."));
}

std::vector<ModuleMemory> merge_layers(const std::vector<ModuleMemory>& modules) {
  std::map<std::string, ModuleMemory> by_pattern;
  for (const ModuleMemory& module : modules) {
    const auto [entry, is_new] = by_pattern.try_emplace(without_indices(module.path), module);
    if (is_new) continue;
    entry->second.path = entry->first;
    std::ranges::transform(entry->second.bytes.bytes, module.bytes.bytes, entry->second.bytes.bytes.begin(),
                           std::plus());
  }
  std::vector<ModuleMemory> merged;
  merged.reserve(by_pattern.size());
  for (auto& [pattern, module] : by_pattern) merged.push_back(std::move(module));
  std::ranges::stable_sort(merged, std::greater(), [](const ModuleMemory& module) { return module.bytes.total(); });
  return merged;
}

std::string tensor_text(const LiveTensor& live) {
  const std::string category = category_text(static_cast<std::size_t>(live.category));
  if (!live.tensor && live.is_of_unread_step)
    return fmt::format("{} at {} ({})", printable(live.place.name), location_text(live.place), category);
  if (!live.tensor)
    return fmt::format("workspace of {}", live.place.name.empty() ? "no op" : printable(live.place.name));
  TensorSummary tensor = *live.tensor;
  tensor.special.clear();
  const std::string origin = !tensor.name.empty() ? printable(tensor.name)
                             : live.place.stack.empty()
                                 ? "made before the recording"
                                 : printable(live.place.name) + " at " + location_text(live.place);
  return fmt::format("{}  {} ({})", type_text(tensor), origin, category);
}

std::string breakdown(const MemorySnapshot& snapshot, std::size_t rows) {
  const std::uint64_t total = snapshot.bytes.total();
  std::string text = "\nBy category\n";
  for (std::size_t i = 0; i < kMemoryCategoryNames.size(); ++i) {
    if (snapshot.bytes.bytes[i] != 0) text += row(snapshot.bytes.bytes[i], total, category_text(i));
  }
  text += "\nBy module\n";
  const std::vector<ModuleMemory> modules = merge_layers(snapshot.modules);
  for (const ModuleMemory& module : modules | std::views::take(rows)) {
    const std::string path = module.path.empty() ? "outside modules" : printable(module.path);
    text += row(module.bytes.total(), total, fmt::format("{} ({})", path, mostly(module.bytes)));
  }
  text += "\nBy line\n";
  for (const LineMemory& line : snapshot.lines | std::views::take(rows)) {
    text += row(line.bytes.total(), total, line_text(line.place));
  }
  text += "\nLargest tensors\n";
  for (const LiveTensor& live : snapshot.largest_tensors | std::views::take(rows)) {
    text += row(live.bytes, total, tensor_text(live));
  }
  return text;
}

// A column stands for an equal share of the step's allocations and releases, since time means nothing in a dry run.
std::string chart(const DeviceMemory& device) {
  constexpr std::size_t kColumns = 72;
  constexpr std::uint64_t kRows = 6;
  constexpr std::string_view kEighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::size_t columns = std::min(kColumns, device.timeline.size());
  const std::uint64_t peak = std::max<std::uint64_t>(device.peak.bytes.total(), 1);
  std::vector<std::uint64_t> heights(columns);
  std::string phases(columns, ' ');
  for (std::size_t i = 0; i < device.timeline.size(); ++i) {
    const MemorySample& sample = device.timeline[i];
    const std::size_t column = i * columns / device.timeline.size();
    const double height = static_cast<double>(sample.bytes.total()) / static_cast<double>(peak) * kRows * 8;
    heights[column] = std::max(heights[column], static_cast<std::uint64_t>(std::ceil(height)));
    phases[column] = to_string(sample.phase).front();
  }
  std::string text = fmt::format("\nOver step {} (f forward, b backward, o optimizer)\n", device.peak.place.step);
  for (std::uint64_t level = kRows; level-- > 0;) {
    std::string line = fmt::format("  {:>9} |", level + 1 == kRows ? size_text(peak) : level == 0 ? "0" : "");
    for (const std::uint64_t height : heights)
      line += kEighths[std::clamp(height, level * 8, level * 8 + 8) - level * 8];
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return text + fmt::format("{:13}{}\n", "", phases);
}

std::string leaks_text(std::span<const Finding> leaks, std::size_t rows) {
  if (leaks.empty()) return "";
  std::string text;
  for (const Finding& leak : leaks | std::views::take(rows)) text += story(leak) + "\n";
  if (leaks.size() > rows) text += fmt::format("And {}.\n\n", counted(leaks.size() - rows, "smaller leak"));
  return text + paragraph("Remedy: ", wording_of(leaks.front()).remedy) + "\n";
}

std::string name_of(const DeviceMemory& device, bool names_process) {
  const std::string name = device.is_dry_run ? "in a dry run" : "on " + printable(device.device);
  return names_process ? fmt::format("{} of {}", name, device.process) : name;
}

std::string device_text(const DeviceMemory& device, const std::string& name, std::size_t rows) {
  const std::string peak =
      fmt::format("Peak {}: {}, {}\n", name, size_text(device.peak.bytes.total()), moment_text(device.peak.place));
  const std::string leaks =
      leaks_text(std::ranges::equal_range(device.findings, FindingKind::kLeak, {}, &Finding::kind), rows);
  if (const auto& alive = device.out_of_memory) {
    return fmt::format("Out of memory {} {}\n{}{}\n{}{}", name, moment_text(alive->place),
                       story(device.findings.back()), breakdown(*alive, rows), leaks, peak);
  }
  std::string text = leaks + peak + source_of(device.peak.place) + chart(device) + breakdown(device.peak, rows);
  if (const auto& last = device.last) {
    text += fmt::format("\nThe recording has no end. It got as far as {} alive {}\n{}", size_text(last->bytes.total()),
                        moment_text(last->place), source_of(last->place));
  }
  return text;
}

}  // namespace

std::string memory_text(const MemoryUse& use, std::size_t rows) {
  const auto highest =
      std::ranges::max_element(use.devices, {}, [](const DeviceMemory& device) { return device.peak.bytes.total(); });
  const bool names_process = use.devices.front().process != use.devices.back().process;
  std::vector<std::string> sections;
  std::string others;
  for (const DeviceMemory& device : use.devices) {
    const std::string name = name_of(device, names_process);
    if (&device == &*highest || !device.findings.empty()) {
      sections.push_back(device_text(device, name, rows));
    } else if (!highest->is_dry_run || device.is_dry_run) {
      others += fmt::format("Peak {}: {}\n", name, size_text(device.peak.bytes.total()));
    }
  }
  if (highest->counts_workspaces && highest->device != "cpu")
    others += "The allocator's reserve is not counted, and comes on top.\n";
  if (!highest->counts_workspaces)
    others += "Kernels' workspaces and the allocator's reserve are not counted, and come on top.\n";
  for (const std::string& warning : warning_texts(use.warnings)) others += paragraph("Warning: ", warning);
  if (!others.empty()) sections.push_back(others);
  return fmt::to_string(fmt::join(sections, "\n"));
}

}  // namespace opscope
