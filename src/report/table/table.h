// A comparison's rows as cells, the same for the workbook and for CSV. docs/compare.md describes the columns.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>

#include "analysis/compare/comparison.h"

namespace opscope {

enum class Tone : std::uint8_t { kPlain, kHalfPrecision, kWarning, kAlarm };
enum class ColumnGroup : std::uint8_t { kPlace, kVerdict, kReference, kCandidate, kRatio };

struct Column {
  std::string_view title;
  double width;
  ColumnGroup group;
};

inline constexpr std::size_t kColumnCount = 37;
extern const std::array<Column, kColumnCount> table_columns;

struct Cell {
  enum class Kind : std::uint8_t { kBlank, kCount, kNumber, kText };
  Kind kind = Kind::kBlank;
  Tone tone = Tone::kPlain;
  double number = 0;
  const char* text = nullptr;  // fit for XML, and alive until the next row
};
using Cells = std::array<Cell, kColumnCount>;

// Printable, valid UTF-8 and short enough for a cell.
std::string cell_text(std::string_view text);

class Table {
 public:
  explicit Table(const RankRows& rank);

  // The rows must come in order, since calls are counted.
  Cells cells(const TensorRow& row);

 private:
  // The texts of one run, each cleaned once.
  struct Texts {
    const Trace* trace = nullptr;
    std::unordered_map<TextId, std::string> names;
    std::unordered_map<StackId, std::string> lines;
    std::unordered_map<std::uint64_t, std::uint64_t> calls;  // by op and tensor name

    Cell name(TextId id);
    Cell line(const Op& op);
    std::uint64_t count_call(const TensorRow::Side& side);
  };

  Texts reference_;
  Texts candidate_;
  std::string worst_index_;
  bool checks_float16_range_ = true;
};

}  // namespace opscope
