#include "live/checker.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/rank.h"
#include "report/checker_text.h"
#include "report/graph/graph_report.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::live {
namespace {

bool is_logged(DebugMode mode, DType dtype, const Digest& digest) {
  const bool overflows =
      dtype == DType::kFloat32 && std::max(digest.max, -digest.min) > traits(DType::kFloat16).largest;
  return digest.nonfinite() != 0 || mode == DebugMode::kAll || (mode == DebugMode::kOverflow && overflows);
}

// A name in the lists may be an op's, or that of the autograd node in which it runs.
bool admits(const NameFilter& filter, const Call& call) {
  const auto names = [&](const std::vector<std::string>& patterns) {
    const NameFilter listed{patterns};
    return !patterns.empty() && (listed.admits_op(call.name) || (!call.node.empty() && listed.admits_op(call.node)));
  };
  return (filter.only.empty() || names(filter.only)) && !names(filter.skip);
}

// The innermost frames outside the framework.
std::vector<SourceFrame> top_of(const OpPlace& site, std::size_t height) {
  std::vector<SourceFrame> frames;
  for (const SourceFrame& frame : site.stack) {
    if (frames.size() < height && frame.owner != CodeOwner::kFramework) frames.push_back(frame);
  }
  return frames;
}

}  // namespace

void Checker::enable(const CheckerConfig& config) {
  const auto rank = known_rank();
  out_ = config.output_dir ? LogFile(*config.output_dir / (rank ? fmt::format("worker_cpu.{}", *rank) : "worker_cpu"))
                           : LogFile();
  config_ = config;
  step_ = config.first_step;
  recorded_step_.reset();
  has_matched_ = false;
}

std::uint64_t Checker::disable() {
  if (config_ && config_->first_step == 0 && recorded_step_ && !has_matched_ && !config_->ops.only.empty()) {
    warn(printable(fmt::format("nothing was checked: no op is called {}", fmt::join(config_->ops.only, " or "))));
  }
  config_.reset();
  out_ = {};
  return recorded_step_ ? step_ + 1 : step_;
}

std::optional<DebugMode> Checker::mode_for(const Call& call, std::optional<DebugMode> forced) {
  if (!config_) return forced;
  if (std::exchange(recorded_step_, call.step).value_or(call.step) != call.step) ++step_;
  const bool is_admitted = admits(config_->ops, call);
  has_matched_ |= is_admitted;
  if (forced) return forced;
  return is_admitted && config_->steps.contains(step_) ? std::optional(config_->mode) : std::nullopt;
}

void Checker::check(const Call& call, DebugMode mode, TensorSummary result) {
  if (!result.digest) {
    const bool is_on_device = result.device != "cpu" && result.device != "meta" && result.special.empty();
    if (is_on_device && !std::exchange(has_warned_of_device_, true)) {
      warn(fmt::format("tensors on {} are not checked, since that would wait for each op; use --stop-on-nan",
                       result.device));
    }
    return;
  }
  const Digest& digest = *result.digest;
  // The ops that run before the error can be raised would only repeat it.
  if (error_ || !is_logged(mode, result.dtype, digest)) return;
  if (call.phase == Phase::kBackward) result.slot += "@GRAD";
  const std::string_view op = short_op_name(call.name);
  const std::uint64_t step = config_ ? step_ : call.step;
  std::string place = fmt::format("step={}, line={}", step, location_text(*call.site));
  if (!call.site->module.empty()) place += ", module=" + printable(call.site->module);
  if (!call.node.empty()) place += ", node=" + printable(call.node);
  const std::string stack =
      digest.nonfinite() == 0 ? "" : traceback_text(top_of(*call.site, config_ ? config_->stack_height : 1), "  ");
  out_.write(fmt::format("{}, {}\n{}", precision_line(op, result, digest), place, stack));
  if (mode != DebugMode::kAbort) return;
  error_ = fmt::format("{}, {}\n{}", nonfinite_sentence(op, result, digest), place, stack);
  error_->pop_back();
}

Numerics Checker::check_alone(std::string_view op, const TensorSummary& tensor, const Digest& digest, DebugMode mode) {
  if (is_logged(mode, tensor.dtype, digest)) out_.write(precision_line(op, tensor, digest) + "\n");
  Numerics numerics{{digest.nan, digest.pos_inf + digest.neg_inf, digest.zero}, extremes_and_mean(digest)};
  if (mode == DebugMode::kAbort && digest.nonfinite() != 0) numerics.error = nonfinite_sentence(op, tensor, digest);
  return numerics;
}

}  // namespace opscope::live
