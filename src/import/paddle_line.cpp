#include "import/paddle_line.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "base/strings.h"
#include "import/trace_builder.h"

namespace opscope {
namespace {

constexpr std::string_view kMarker = "[PRECISION]";
constexpr auto kNowhere = std::string_view::npos;

template <class Number>
bool parse(std::string_view text, Number& number) {
  const auto parsed = parse_number<Number>(text);
  number = parsed.value_or(number);
  return parsed.has_value();
}

// Only what %e writes: "1.25" is the start of a number whose end, and so whose size, is lost.
bool parse_statistic(std::string_view text, double& number) {
  const auto exponent = text.find_first_of("eE");
  return parse(text, number) && (!std::isfinite(number) || (exponent != kNowhere && text.size() >= exponent + 4));
}

template <class Number>
std::optional<Number> number_after(std::string_view text, std::string_view lead) {
  const auto at = text.find(lead);
  return at == kNowhere ? std::nullopt : leading_number<Number>(text.substr(at + lead.size()));
}

// mpirun writes "[1,3]<stdout>:", and other launchers "[rank3]:" or "[rank 3]".
std::optional<std::uint32_t> launcher_rank(std::string_view prefix) {
  if (const auto tag = prefix.find("]<std"); tag != kNowhere) {
    if (const auto comma = prefix.rfind(',', tag); comma != kNowhere) {
      return number_after<std::uint32_t>(prefix.substr(comma), ",");
    }
  }
  const auto rank = number_after<std::uint32_t>(prefix, "[rank");
  return rank ? rank : number_after<std::uint32_t>(prefix, "[rank ");
}

DType dtype_of(std::string_view name) {
  if (name == "fp32" || name == "float32" || name == "float") return DType::kFloat32;
  if (name == "fp16" || name == "float16") return DType::kFloat16;
  if (name == "bf16" || name == "bfloat16") return DType::kBFloat16;
  return name == "fp64" || name == "float64" || name == "double" ? DType::kFloat64 : DType::kOther;
}

// Calls take(key, value) for each key=value until it returns false.
void split_fields(std::string_view text, const auto& take) {
  const auto is_separator = [](char c) { return c == ' ' || c == ',' || c == '[' || c == ']' || c == '\t'; };
  for (auto at = text.find('='); at != kNowhere; at = text.find('=', at)) {
    std::size_t first = at;
    while (first > 0 && !is_separator(text[first - 1]) && text[first - 1] != '=') --first;
    std::size_t end = at + 1;
    while (end < text.size() && !is_separator(text[end]) && text[end] != '=' && text[end] != '\x1b') ++end;
    if (!take(text.substr(first, at - first), text.substr(at + 1, end - at - 1))) return;
    at = end;
  }
}

// The log has one count for both signs. Where both occur, one is taken as negative.
void set_infinities(Digest& digest, std::uint64_t count) {
  const bool has_negative = count != 0 && std::isinf(digest.min) && digest.min < 0;
  const bool has_positive = std::isinf(digest.max) && digest.max > 0;
  if (has_negative) digest.neg_inf = has_positive ? 1 : count;
  digest.pos_inf = count - digest.neg_inf;
}

bool parse_fields(std::string_view text, PaddleLine& line) {
  Digest& digest = line.digest;
  std::uint64_t infinities = 0;
  int required = 0;
  bool is_valid = true;
  split_fields(text, [&](std::string_view key, std::string_view value) {
    if (key == "device") line.device = value;
    if (key == "op") line.op = value;
    if (key == "tensor") line.tensor = value;
    if (key == "dtype") line.dtype = dtype_of(value);
    if (key == "num_nan" || key == "find_nan") is_valid = parse(value, digest.nan);
    if (key == "num_inf" || key == "find_inf") is_valid = parse(value, infinities);
    if (key == "num_zero") is_valid = parse(value, digest.zero);
    if (key == "numel") is_valid = parse(value, digest.count);
    if (key == "max") is_valid = parse_statistic(value, digest.max);
    if (key == "min") is_valid = parse_statistic(value, digest.min);
    if (key == "mean") is_valid = parse_statistic(value, digest.mean);
    required += key == "numel" || key == "max" || key == "min" || key == "mean" ? 1 : 0;
    return is_valid && required < 4;
  });
  digest.rms = kNotDumped;
  set_infinities(digest, infinities);
  const bool counts_fit = digest.count <= std::numeric_limits<std::int64_t>::max() && digest.nan <= digest.count &&
                          infinities <= digest.count - digest.nan && digest.zero <= digest.count;
  return is_valid && required == 4 && counts_fit && !line.op.empty();
}

// Old GPU builds print samples, then counts for some blocks of threads, then the op.
class OldFormat {
 public:
  std::optional<PaddleLine> read(std::string_view text) {
    if (contains(text, " idx:")) count_ = number_after<std::uint32_t>(text, "numel:").value_or(count_);
    if (const auto at = text.find(", there has "); at != kNowhere) {
      nan_ += number_after<std::uint32_t>(text.substr(at), " has ").value_or(0);
      inf_ += number_after<std::uint32_t>(text.substr(at + 1), ",").value_or(0);
    }
    const auto at = text.find("===ERROR: in [op=");
    if (at == kNowhere || nan_ + inf_ == 0) return std::nullopt;
    PaddleLine line{.rank = launcher_rank(text.substr(0, at)), .device = "gpu"};
    split_fields(text.substr(at), [&](std::string_view key, std::string_view value) {
      if (key == "op") line.op = value;
      if (key == "tensor") line.tensor = value;
      return true;
    });
    line.digest = {
        std::max<std::uint64_t>(count_, nan_ + inf_), nan_, inf_, 0, 0, kNotDumped, kNotDumped, kNotDumped, kNotDumped};
    *this = {};
    return line;
  }

 private:
  std::uint32_t count_ = 0;
  std::uint64_t nan_ = 0;
  std::uint64_t inf_ = 0;
};

// Processes that share a console may write into one another's lines. Returns false if any record is broken.
bool read_records(std::string_view text, std::size_t at, const std::function<void(const PaddleLine&)>& visit) {
  bool is_whole = true;
  for (auto rank = launcher_rank(text.substr(0, at)); at != kNowhere;) {
    const auto next = text.find(kMarker, at + 1);
    const std::string_view record = text.substr(at, next - at);
    if (PaddleLine line; parse_fields(record, line)) {
      line.rank = rank ? rank : number_after<std::uint32_t>(line.device, ":");
      visit(line);
    } else {
      is_whole = false;
    }
    if (next != kNowhere) rank = launcher_rank(record);
    at = next;
  }
  return is_whole;
}

}  // namespace

PaddleScan scan_paddle_log(std::string_view text, const std::function<void(const PaddleLine&)>& visit) {
  PaddleScan scan;
  const std::function<void(const PaddleLine&)> count_and_visit = [&](const PaddleLine& line) {
    ++scan.lines;
    visit(line);
  };
  OldFormat old_format;
  for (std::uint64_t number = 1; !text.empty(); ++number) {
    const auto size = static_cast<std::size_t>(
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin());
    const std::string_view line = text.substr(0, size);
    const bool is_unended = size == text.size();
    text.remove_prefix(is_unended ? size : size + (text.substr(size).starts_with("\r\n") ? 2 : 1));
    if (const auto at = line.find(kMarker); at != kNowhere) {
      if (read_records(line, at, count_and_visit)) continue;
      if (is_unended) {
        scan.last_line_is_cut = true;
      } else if (scan.broken_lines++ == 0) {
        scan.first_broken_line = number;
      }
    } else if (const auto old = old_format.read(line)) {
      count_and_visit(*old);
      scan.aborted = true;
    } else if (contains(line, "There are NAN or INF")) {
      scan.aborted = true;
    }
  }
  return scan;
}

}  // namespace opscope
