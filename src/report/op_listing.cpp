#include "report/op_listing.h"

#include <fmt/format.h>

#include "report/csv.h"
#include "report/op_text.h"
#include "report/summary_json.h"
#include "report/text.h"

namespace opscope {
namespace {

constexpr std::string_view kCsvHeader =
    "rank,step,phase,op_id,op,node,module,file,line,arguments,direction,slot,name,dtype,shape,count,nan,pos_inf,neg_"
    "inf,"
    "zero,min,max,mean,l2\r\n";

std::string with_tensor(CsvRow row, std::string_view direction, const TensorSummary& tensor) {
  row.text(direction).text(tensor.slot).text(tensor.name).text(traits(tensor.dtype).name);
  row.text(fmt::format("[{}]", fmt::join(tensor.shape, " ")));
  if (!tensor.digest) return row.blanks(9).line();
  const Digest& digest = *tensor.digest;
  row.count(digest.count).count(digest.nan).count(digest.pos_inf).count(digest.neg_inf).count(digest.zero);
  if (digest.finite() == 0) return row.blanks(4).line();
  return row.number(digest.min).number(digest.max).number(digest.mean).number(static_cast<double>(digest.l2())).line();
}

}  // namespace

OpListing::OpListing(std::ostream& out, ListFormat format) : out_(out), format_(format) {
  if (format_ == ListFormat::kCsv) out_ << kCsvHeader;
  if (format_ == ListFormat::kJson) out_ << "{\"ops\": [";
}

void OpListing::add(const OpSummary& op) {
  switch (format_) {
    case ListFormat::kText: add_text(op); break;
    case ListFormat::kCsv: add_csv(op); break;
    case ListFormat::kJson: out_ << (count_ == 0 ? "\n" : ",\n") << serialize(json_of(op), -1); break;
  }
  ++count_;
}

void OpListing::finish() {
  if (format_ == ListFormat::kJson) out_ << "\n]}\n";
  if (format_ == ListFormat::kText && count_ == 0) out_ << "No op matches.\n";
}

void OpListing::add_text(const OpSummary& op) {
  const std::string heading = fmt::format("rank {}, step {}, {}", op.rank, op.step, to_string(op.phase));
  if (heading != heading_) out_ << (count_ == 0 ? "" : "\n") << heading << "\n";
  heading_ = heading;
  out_ << fmt::format("{:>7}  {}  {}", op.id, call_text(op), location_text(op));
  for (const std::string& part : {op.module, op.node, std::string(op.threw ? "(raised)" : "")}) {
    if (!part.empty()) out_ << "  " << printable(part);
  }
  out_ << "\n" << tensor_table(op, "           ", op.inputs.size() + op.outputs.size());
}

void OpListing::add_csv(const OpSummary& op) {
  CsvRow row;
  row.count(op.rank).count(op.step).text(to_string(op.phase)).count(op.id).text(op.name).text(op.node).text(op.module);
  if (const SourceFrame* line = op.line()) {
    row.text(line->file).count(line->line);
  } else {
    row.blanks(2);
  }
  std::vector<std::string> arguments;
  arguments.reserve(op.scalars.size());
  for (const ScalarSummary& scalar : op.scalars) arguments.push_back(scalar.slot + "=" + value_text(scalar));
  row.text(fmt::to_string(fmt::join(arguments, " ")));
  for (const TensorSummary& tensor : op.inputs) out_ << with_tensor(row, "in", tensor);
  for (const TensorSummary& tensor : op.outputs) out_ << with_tensor(row, "out", tensor);
  if (op.inputs.empty() && op.outputs.empty()) out_ << row.blanks(14).line();
}

}  // namespace opscope
