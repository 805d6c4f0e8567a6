#include "report/table/table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/compare_runs/compare_dumps.h"
#include "api/comparison_table.h"
#include "base/error.h"
#include "import/trace_builder.h"
#include "report/table/table_files.h"
#include "scratch_folder.h"

namespace opscope {
namespace {

using testing::HasSubstr;
using testing::Not;

// Like a recording: one op for each maximum, with a module and a source line.
std::shared_ptr<const Trace> run_with(const std::vector<double>& maxima) {
  TraceBuilder builder("", "run", 0);
  builder.trace().properties.clear();
  const StackId stack = builder.stack(0, {.file = builder.text("net.py"), .line = 7});
  for (const double max : maxima) {
    const std::int64_t shape[] = {2, 2};
    const Digest digest{.count = 4, .zero = 1, .min = -1, .max = max, .mean = 0.5, .rms = 1.5};
    const Port outputs[] = {{builder.add_value({"", DType::kFloat32, "cpu", shape, digest}, true)}};
    builder.add_op({.step = 3,
                    .type = builder.op_type("aten::mul", {}),
                    .stack = stack,
                    .module = builder.module("=head", "Linear"),
                    .outputs = outputs});
  }
  return std::make_shared<const Trace>(std::move(builder).finish());
}

TEST(Table, ARecordedRowHasItsPlaceErrorAndExpectation) {
  const ScratchFolder folder;
  Comparison comparison = compare_dumps(run_with({2}), run_with({4}), "rank 0", {.rows = RowDetail::kEverything});
  comparison.ranks[0].rows[0].expected = 1e-3F;
  write_comparison_table(folder.path() / "rows.csv", comparison, "");
  EXPECT_THAT(file_bytes(folder.path() / "rows.csv"),
              HasSubstr("\r\nrank 0,aten::mul,,0,3,forward,'=head,net.py:7,4,finding,0.5,0.001,,"
                        "float32,2,-1,0.5,3,1,,,float32,4,-1,0.5,3,1,,,2,1,1,,,,,,\r\n"));
}

TEST(Table, RowsBeyondTheLimitGoOnToFurtherSheets) {
  const ScratchFolder folder;
  const auto run = run_with({1, 2, 3, 4, 5});
  Comparison comparison = compare_dumps(run, run, "summary", {.rows = RowDetail::kEverything});
  write_workbook(folder.path() / "rows.xlsx", comparison, "verdict", 2);
  // A zip file lists its members' names uncompressed. The first sheet is the summary.
  const std::string bytes = file_bytes(folder.path() / "rows.xlsx");
  EXPECT_THAT(bytes, HasSubstr("worksheets/sheet4.xml"));
  EXPECT_THAT(bytes, Not(HasSubstr("worksheets/sheet5.xml")));
}

TEST(Table, CellTextIsValidAndFitsACell) {
  EXPECT_EQ(cell_text("\xC2\xB5\xC0\x80\xEF\xBF\xBF\n"), "\u00B5\uFFFD\uFFFD\uFFFD\uFFFD\uFFFD\\x0a");
  EXPECT_LT(cell_text(std::string(40000, 'x')).size(), 32767U);
}

TEST(Table, AFolderIsNoTable) {
  const ScratchFolder folder;
  std::filesystem::create_directory(folder.path() / "rows.csv");
  EXPECT_THROW(check_table_path(folder.path() / "rows.csv"), Error);
}

}  // namespace
}  // namespace opscope
