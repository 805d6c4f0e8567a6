#include "report/html/packing.h"

#include <fmt/core.h>

#include <ranges>

#include "base/numbers.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::html {
namespace {

constexpr std::size_t kLongestText = 300;
constexpr std::size_t kMostFrames = 200;

std::string bounded(std::string_view text) { return shortened(printable(text), kLongestText); }

}  // namespace

Json brief(double number) { return json_number(parse_number<double>(fmt::format("{:.5g}", number)).value_or(number)); }

Json brief(std::optional<double> number) { return number ? brief(*number) : Json(); }

Json packed(std::initializer_list<std::string_view> columns, Json rows) {
  return {{"columns", std::vector(columns)}, {"rows", std::move(rows)}};
}

Json frame_row(const SourceFrame& frame) {
  constexpr std::string_view kOwners[] = {"user", "library", "framework"};
  return Json::array({bounded(location_text(frame)), bounded(frame.function), bounded(frame.source),
                      kOwners[static_cast<std::size_t>(frame.owner)]});
}

std::size_t Pools::text(std::string_view text) {
  const auto [entry, is_new] = text_numbers_.try_emplace(std::string(text), texts_.size());
  if (is_new) texts_.push_back(bounded(text));
  return entry->second;
}

std::size_t Pools::frame(const SourceFrame* frame) {
  if (frame == nullptr) return 0;
  const auto key = std::tie(frame->line, frame->function, frame->file);
  if (const auto known = frame_numbers_.find(key); known != frame_numbers_.end()) return known->second;
  frames_.push_back(frame_row(*frame));
  return frame_numbers_[key] = frames_.size() - 1;
}

std::size_t Pools::stack(std::span<const SourceFrame> frames) {
  std::size_t number = 0;
  for (const SourceFrame& each : frames.first(std::min(frames.size(), kMostFrames)) | std::views::reverse) {
    const std::pair key(number, frame(&each));
    const auto [entry, is_new] = stack_numbers_.try_emplace(key, stacks_.size());
    if (is_new) stacks_.push_back(key);
    number = entry->second;
  }
  return number;
}

std::size_t Pools::tensor(const TensorSummary& tensor) {
  const auto [entry, is_new] = tensor_numbers_.try_emplace(tensor.id, tensors_.size());
  if (!is_new) return entry->second;
  Json& row = tensors_.emplace_back(Json::array({text(type_text(tensor)), text(tensor.name)}));
  const Digest digest = tensor.digest.value_or(Digest{});
  row.push_back(text(digest.count == 0 ? statistics_text(tensor) : nonfinite_text(digest)));
  row.push_back(digest.nonfinite());
  if (digest.finite() != 0) {
    row.insert(row.end(), {digest.zero, brief(digest.min), brief(digest.max), brief(digest.mean),
                           brief(static_cast<double>(digest.l2()))});
  }
  return entry->second;
}

void Pools::move_into(Json& process) {
  process["texts"] = std::move(texts_);
  process["frames"] = std::move(frames_);
  process["stacks"] = std::move(stacks_);
  process["tensors"] =
      packed({"@type", "@name", "@remark", "nonfinite", "zeros", "min", "max", "mean", "l2"}, std::move(tensors_));
}

}  // namespace opscope::html
