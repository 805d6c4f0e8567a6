#include <gtest/gtest.h>

#include "report/csv.h"
#include "report/text.h"

namespace opscope {
namespace {

TEST(Text, ControlCharactersAreEscapedAndOthersKept) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b\xc2\xb5"), "a\\x1b[2J\\x0a\\x9b\xc2\xb5");
}

TEST(Text, IsCutBetweenCharacters) {
  EXPECT_EQ(shortened("µµµµµµ", 6), "µµµµµµ");
  EXPECT_EQ(shortened("µµµµµµµ", 6), "µµµ...");
}

TEST(Text, ParagraphsHangBelowTheirLabel) {
  const std::string word(60, 'x');
  EXPECT_EQ(paragraph("Note: ", word + " " + word), "Note: " + word + "\n      " + word + "\n");
  EXPECT_EQ(paragraph("", word + word + " y"), word + word + "\ny\n");
}

TEST(Text, CountsAndSteps) {
  EXPECT_EQ(counted(1234567, "process"), "1,234,567 processes");
  EXPECT_EQ(counted(1, "op"), "1 op");
  const std::uint64_t steps[] = {0, 1, 2, 5, 7, 8, 10, 12, 13};
  EXPECT_EQ(list_steps(steps), "steps 0-2, 5, 7-8, 10 and 2 more");
}

TEST(Text, CommandsCanBePasted) {
  EXPECT_EQ(shell_quoted("runs/a-1"), "runs/a-1");
  EXPECT_EQ(shell_quoted("it's $HOME"), "'it'\\''s $HOME'");
}

TEST(Csv, TextIsNeverAFormulaAndNumbersStayNumbers) {
  EXPECT_EQ(CsvRow().text("=1").text(" @x").text("a\"b,c").text("").text("a-b").number(-1.5).count(7).blanks(1).line(),
            "'=1,' @x,\"a\"\"b,c\",,a-b,-1.5,7,\r\n");
}

}  // namespace
}  // namespace opscope
