#include "report/findings/divergence.h"

#include <fmt/format.h>

#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope {
namespace {

std::string op_block(std::string_view side, const OpSummary& op) {
  return fmt::format("  {}  {}{}\n{}", side, call_text(op), op.node.empty() ? "" : ", in " + printable(op.node),
                     tensor_table(op, "    ", 4));
}

std::string tensor_name(const Subject& subject) {
  if (!subject.role) return subject.name;
  if (subject.name.empty()) return subject.role == Role::kParameter ? "a parameter" : "a buffer";
  if (subject.role == Role::kOptimizerState) return subject.name;
  return (subject.role == Role::kParameter ? "parameter " : "buffer ") + subject.name;
}

}  // namespace

std::string error_text(double error) {
  return error >= 0.001  ? fmt::format("{:.3g}%", 100 * error)
         : error >= 1e-4 ? fmt::format("{:.2g}%", 100 * error)
                         : fmt::format("{:.2g}", error);
}

std::string place_text(const OpPlace& op) {
  const std::string line = op.line() == nullptr ? printable(op.name) : location_text(op);
  std::string text = op.name.empty() ? fmt::format("{}{}step {}", line, line.empty() ? "" : ", ", op.step)
                                     : fmt::format("{}, step {} ({})", line, op.step, to_string(op.phase));
  if (op.rank != 0) text += fmt::format(", rank {}", op.rank);
  return op.module.empty() ? text : fmt::format("{}, in {}", text, module_text(op));
}

std::string subject_text(const Subject& subject) {
  switch (subject.kind) {
    case Subject::kLoss: return "the loss";
    case Subject::kModelOutput: return "the model's output";
    case Subject::kFinalResult: return "the result";
    case Subject::kAnyResult: return "a result";
    case Subject::kNumberRead: return "a number that the program read";
    case Subject::kSentTensor: return "a tensor that is sent to another rank";
    case Subject::kAllGradients: return "the gradients";
    case Subject::kAllParameters: return "the parameters";
    case Subject::kAllUpdates: return "the update of all parameters";
    case Subject::kGradient: return "the gradient of " + tensor_name(subject);
    case Subject::kOutputOfOp: return "the output of " + subject.name;
    case Subject::kTensor: break;
  }
  return tensor_name(subject);
}

std::string words::headline(const OpSummary& op, const Divergence& divergence, bool /*with_rank*/) {
  if (divergence.cause == DivergenceCause::kOtherResult) return "The runs diverge in what they return";
  return "The runs diverge at " + place_text(op);
}

std::string words::story(const OpSummary& op, const Divergence& divergence, StoryStyle style) {
  return headline(op, divergence, style.with_rank) + "\n" + evidence_text(op, divergence);
}

std::string evidence_text(const OpSummary& op, const Divergence& divergence) {
  std::string text = op.line() != nullptr ? "\n" + source_text(op, "  ") : "";
  if (divergence.error > 0 || divergence.token) text += "\n";
  if (divergence.cause == DivergenceCause::kQuantized) {
    text += fmt::format("Quantization adds an error of {} there.\n", error_text(divergence.error));
  } else if (divergence.error > 0) {
    text += fmt::format("They differ there by {}, where {} was expected.\n", error_text(divergence.error),
                        error_text(divergence.expected));
  }
  if (const auto& token = divergence.token)
    text +=
        fmt::format("The first token that differs is at position {} of the reference's sequence {}, without padding.\n",
                    token->position, token->sequence);
  text += "\n" + paragraph("Cause: ", words::wording(op, divergence).explanation);
  for (const auto& [what, reference, candidate] : divergence.contrasts) {
    text +=
        paragraph("       ", fmt::format("{}: {} in the reference; {} in the candidate", what, reference, candidate));
  }
  if (divergence.reference_op || !op.name.empty()) text += "\n";
  if (divergence.reference_op) text += op_block("reference", *divergence.reference_op);
  if (!op.name.empty()) text += op_block(divergence.is_in_reference ? "reference" : "candidate", op);
  if (!divergence.consequences.empty()) text += "\nIt shows in\n";
  for (const Consequence& consequence : divergence.consequences) {
    text += fmt::format("  {:>7}  {}, step {}\n", error_text(consequence.error),
                        printable(subject_text(consequence.subject)), consequence.step);
  }
  if (divergence.consequence_count > divergence.consequences.size()) {
    text += fmt::format("           and {} more\n",
                        with_commas(divergence.consequence_count - divergence.consequences.size()));
  }
  return text;
}

}  // namespace opscope
