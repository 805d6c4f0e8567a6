#include "report/findings/nonfinite_sources.h"

#include <fmt/format.h>

#include <cmath>

#include "base/selection.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::words {
namespace {

// "sub at train.py:12"
std::string source_op_text(const NonFiniteCause& cause) {
  if (!cause.source) return "an earlier op";
  std::string_view name = short_op_name(cause.source->name);
  if (name.ends_with('_')) name.remove_suffix(1);
  return fmt::format("{} at {}", name, location_text(*cause.source));
}

std::string source_line_text(const NonFiniteCause& cause) { return location_text(cause.source.value_or(OpPlace{})); }

// What a value on or past the singular point then does.
std::string singular_sentence(const NonFiniteCause& cause) {
  if (cause.subject.empty()) return "That makes a divisor zero.";
  const auto [low, high] = cause.range;
  const std::string_view failed = cause.in_derivative ? "its derivative" : "its result";
  if (low == high) return fmt::format("So {} gets {:.6g}, at which {} is not finite.", cause.subject, low, failed);
  return fmt::format("So {} gets inputs from {:.6g} to {:.6g}, and {} is not finite for some of them.", cause.subject,
                     low, high, failed);
}

}  // namespace

CauseWords singular_gradient_words(const NonFiniteCause& cause) {
  std::string text =
      fmt::format("The derivative of {} is infinite or undefined at or near some of its inputs", cause.subject);
  if (cause.has_range) text += fmt::format(", which run from {:.9g} to {:.9g}", cause.range.first, cause.range.second);
  text += ".";
  if (cause.source) {
    text += fmt::format(" Those elements are dropped by torch.{}, but too late: their zero gradient times Inf is NaN.",
                        source_op_text(cause));
  }
  return {"singular_gradient", text,
          fmt::format("Keep the input of {} off the singular point: add an epsilon, clamp it, or mask it before the op "
                      "rather than after.",
                      cause.subject)};
}

CauseWords cancellation_words(const NonFiniteCause& cause) {
  return {
      "cancellation",
      fmt::format("Cancellation: the terms of a difference at {} are as large as {:.3g}, and its lowest result is "
                  "{}, which is within their rounding error in {}. {}",
                  source_line_text(cause), cause.limit,
                  cause.number == 0 ? "exactly 0" : fmt::format("negative, {:.3g}", cause.number),
                  traits(cause.dtype).name, singular_sentence(cause)),
      "Subtract before squaring, as var() and (a - b).square().sum() do, or use a wider type. Then clamp the result "
      "to a small positive number: 0 is not enough for a gradient or a divisor."};
}

CauseWords rounding_words(const NonFiniteCause& cause) {
  const std::string_view type = traits(cause.dtype).name;
  const std::string line = source_line_text(cause);
  std::string text;
  std::string remedy =
      "Compute this value and all that follows in float32, and clamp it there, 1e-6 or more from the singular point. "
      "For a probability, work from logits (log_softmax, logsigmoid).";
  if (cause.kind == NonFiniteCause::kRoundedByCast) {
    text = fmt::format("The cast to {} at {} rounds {:.9g} to exactly {:g}.", type, line, cause.number, cause.limit);
  } else if (cause.kind == NonFiniteCause::kRoundedResult) {
    text = fmt::format(
        "The result of {} is rounded to {}, whose neighbours of 1 are {:.4g} and {:.4g}, and it reaches {}{:.6g}.",
        source_op_text(cause), type, 1 - cause.limit / 2, 1 + cause.limit,
        std::abs(cause.number) == 1 ? "exactly " : "", cause.number);
  } else if (cause.kind == NonFiniteCause::kUnderflow) {
    text = fmt::format("The result of {} underflows {}, whose least number is {:.2g}: {} of {} are rounded to zero.",
                       source_op_text(cause), type, cause.limit, with_commas(cause.count),
                       counted(cause.total, "element"));
  } else {
    const bool is_beside = std::abs(cause.number) < 0.5 && cause.limit != 0;
    text = fmt::format("The epsilon at {} is lost: {} rounds {} to exactly {:g}.", line, type,
                       is_beside ? fmt::format("a number {:g} away from {:g}", std::abs(cause.number), cause.limit)
                                 : fmt::format("{:.15g}", cause.number),
                       cause.limit);
    remedy = fmt::format(
        "Use an epsilon that {} can hold {}, or do this part in a wider type. For a probability, work "
        "from logits (log_softmax, logsigmoid).",
        type, cause.limit == 0 ? "(1e-4 is safe)" : "next to 1 (torch.finfo(dtype).eps)");
  }
  return {"rounding", text + " " + singular_sentence(cause), remedy};
}

CauseWords spectrum_words(const NonFiniteCause& cause) {
  const bool is_svd = cause.kind != NonFiniteCause::kRepeatedEigenvalues;
  const std::string values = counted(cause.total, is_svd ? "singular value" : "eigenvalue");
  const std::string range = fmt::format("from {:.3g} to {:.3g}", cause.range.first, cause.range.second);
  const std::string remedy = fmt::format(
      "If only the values are needed, use {}. Otherwise detach the vectors, or add a small random matrix: "
      "a multiple of the identity does not part equal values.",
      is_svd ? "svdvals" : "eigvalsh or eigvals");
  if (cause.kind == NonFiniteCause::kZeroSingularValue) {
    return {"degenerate_spectrum",
            fmt::format("The matrix lacks full rank, with zero for {} of its {}, which run {}. The derivative of the "
                        "SVD's vectors divides by them.",
                        with_commas(cause.count), values, range),
            remedy};
  }
  const std::string found = cause.count == 0
                                ? fmt::format("some of the {} are equal", is_svd ? "singular values" : "eigenvalues")
                                : fmt::format("among the {}, which run {}, {} equal", values, range,
                                              counted(cause.count, "pair") + (cause.count == 1 ? " is" : " are"));
  return {"degenerate_spectrum",
          fmt::format("Repeated {}: {}. The derivative of the vectors divides by the differences of the values, which "
                      "are then zero.",
                      is_svd ? "singular values" : "eigenvalues", found),
          remedy};
}

CauseWords zero_gradient_words(const NonFiniteCause& cause) {
  const std::string elements = counted(cause.total, "element");
  return {"zero_gradient",
          fmt::format("The gradient of {} is {}, and the update divides by a norm or magnitude computed from it, which "
                      "is zero too.{}",
                      cause.subject.empty() ? "a parameter" : cause.subject,
                      cause.count == cause.total ? fmt::format("all zeros ({})", elements)
                                                 : fmt::format("zero in {} of {}", with_commas(cause.count), elements),
                      cause.source ? " Its epsilon is 0." : ""),
          "Add a positive epsilon to the divisor, or skip the update while that is zero. Gradients of zero are usual "
          "before a layer that starts at zero, in dead units and in unused rows."};
}

CauseWords uninitialized_words(const NonFiniteCause& cause) {
  std::string text =
      cause.subject.empty() ? "Uninitialised memory" : cause.subject + " was left uninitialised: its memory";
  if (cause.kind == NonFiniteCause::kUninitialized) {
    text +=
        fmt::format(" from this allocation was read before any recorded op had written it. {} of its {} {} NaN or Inf.",
                    with_commas(cause.count), counted(cause.total, "element"), cause.count == 1 ? "was" : "were");
  } else {
    const auto [low, high] = cause.range;
    text += fmt::format(" from {} was read before any recorded op had written it. It held {}, which led to this op.",
                        source_op_text(cause),
                        low == 0 && high == 0 ? "only zeros" : fmt::format("numbers from {:.3g} to {:.3g}", low, high));
  }
  return {
      "uninitialized", text,
      "Initialise it (torch.zeros, nn.init); after to_empty, every parameter and buffer needs that or a checkpoint's "
      "values. If an extension fills it, look there."};
}

}  // namespace opscope::words
