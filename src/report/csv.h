#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope {

// Builds one RFC 4180 line.
class CsvRow {
 public:
  // Text that a spreadsheet would take for a formula gets an apostrophe in front.
  CsvRow& text(std::string_view cell);
  CsvRow& number(double cell);
  CsvRow& count(std::uint64_t cell);
  CsvRow& blanks(int cells);

  std::string line() const;

 private:
  std::string cells_;  // each followed by a comma
};

}  // namespace opscope
