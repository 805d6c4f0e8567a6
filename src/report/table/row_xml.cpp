#include "report/table/row_xml.h"

#include <charconv>
#include <cmath>

#include "base/strings.h"

namespace opscope {
namespace {

void append_number(std::string& xml, auto number) {
  char digits[32];
  xml.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
}

void append_text(std::string& xml, std::string_view text) {
  const bool is_padded = text.starts_with(' ') || text.ends_with(' ');
  xml += is_padded ? R"( t="inlineStr"><is><t xml:space="preserve">)" : R"( t="inlineStr"><is><t>)";
  xml += xml_escaped(text);
  xml += "</t></is></c>";
}

}  // namespace

const char* nonfinite_text(double number) {
  if (std::isnan(number)) return "nan";
  return number > 0 ? "inf" : "-inf";
}

void append_row_xml(std::string& xml, std::uint32_t row, const Cells& cells, std::span<const std::int32_t> styles) {
  xml += "<row r=\"";
  append_number(xml, row + 1);
  xml += "\">";
  // A cell without an address follows the one before it, so blanks are written too, unless they end the row.
  std::size_t blanks = 0;
  for (const Cell& cell : cells) {
    if (cell.kind == Cell::Kind::kBlank) {
      ++blanks;
      continue;
    }
    for (; blanks != 0; --blanks) xml += "<c/>";
    xml += "<c";
    if (cell.tone != Tone::kPlain) {
      xml += " s=\"";
      append_number(xml, styles[static_cast<std::size_t>(cell.tone)]);
      xml += '"';
    }
    if (cell.kind == Cell::Kind::kText || !std::isfinite(cell.number)) {
      append_text(xml, cell.kind == Cell::Kind::kText ? cell.text : nonfinite_text(cell.number));
      continue;
    }
    xml += "><v>";
    if (cell.kind == Cell::Kind::kCount) {
      append_number(xml, static_cast<std::uint64_t>(cell.number));
    } else {
      append_number(xml, cell.number);
    }
    xml += "</v></c>";
  }
  xml += "</row>";
}

}  // namespace opscope
