#include "report/checker_text.h"

#include <fmt/core.h>

#include <limits>

#include "report/text.h"

namespace opscope {
namespace {

std::string_view paddle_name(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return "fp16";
    case DType::kBFloat16: return "bf16";
    case DType::kFloat32: return "fp32";
    case DType::kFloat64: return "fp64";
    default: return traits(dtype).name;
  }
}

std::string context(std::string_view op, const TensorSummary& tensor) {
  return printable(fmt::format("[device={}, op={}, tensor={}, dtype={}]", tensor.device, op, tensor.slot,
                               paddle_name(tensor.dtype)));
}

}  // namespace

std::array<double, 3> extremes_and_mean(const Digest& digest) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (digest.count != 0 && digest.nan == digest.count) return {kNan, kNan, kNan};
  const bool has_finite = digest.finite() != 0 || digest.count == 0;
  const bool is_mean_undefined = digest.nan != 0 || (digest.pos_inf != 0 && digest.neg_inf != 0);
  const double mean = digest.pos_inf != 0 ? kInf : digest.neg_inf != 0 ? -kInf : digest.mean;
  return {digest.pos_inf != 0 ? kInf
          : has_finite        ? digest.max
                              : -kInf,
          digest.neg_inf != 0 ? -kInf
          : has_finite        ? digest.min
                              : kInf,
          is_mean_undefined ? kNan : mean};
}

std::string precision_line(std::string_view op, const TensorSummary& tensor, const Digest& digest) {
  const auto [max, min, mean] = extremes_and_mean(digest);
  const bool has_nonfinite = digest.nonfinite() != 0;
  const std::string nonfinite =
      has_nonfinite ? fmt::format(" num_nan={}, num_inf={},", digest.nan, digest.pos_inf + digest.neg_inf) : "";
  return fmt::format("[PRECISION] {}in {}, numel={},{} num_zero={}, max={:e}, min={:e}, mean={:e}",
                     has_nonfinite ? "[ERROR] " : "", context(op, tensor), digest.count, nonfinite, digest.zero, max,
                     min, mean);
}

std::string nonfinite_sentence(std::string_view op, const TensorSummary& tensor, const Digest& digest) {
  return fmt::format("There are NAN or INF (num_nan={}, num_inf={}, num_zero={}) in {}", digest.nan,
                     digest.pos_inf + digest.neg_inf, digest.zero, context(op, tensor));
}

std::string operator_stats_text(const OperatorStats& stats) {
  std::string text = fmt::format("<{:-^120}>\n<{:-^40} | {:-^17} | {:-^17} | {:-^17} | {:-^17}>\n", " op list ",
                                 " Op Name ", " FP16 Calls ", " BF16 Calls ", " FP32 Calls ", " Other Calls ");
  for (const auto& [name, calls] : stats.calls()) {
    text += fmt::format("  {:<40}|  {:<17}|  {:<17}|  {:<17}|  {}\n", printable(name), calls[0], calls[1], calls[2],
                        calls[3]);
  }
  return text + fmt::format("<{:-^120}>\n", fmt::format(" op count: {} ", stats.calls().size()));
}

}  // namespace opscope
