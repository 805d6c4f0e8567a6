#include "vitals/registry.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <thread>

#include "opscope/vitals.h"
#include "scratch_folder.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

using testing::HasSubstr;

OPSCOPE_VITAL_DEFINE(Test);

std::string output_of_program(const std::string& variables) {
  const ScratchFolder scratch;
  const auto output = scratch.path() / "output";
  const std::string command = "OPSCOPE_VITAL= TORCH_VITAL= " + variables + " '" VITALS_PROGRAM "' >" + output.string();
  EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor): it sets variables and redirects
  return file_bytes(output);
}

TEST(VitalsProgram, PrintsThemSortedAfterItsLastDestructor) {
  const std::string expected =
      "evaluated\n"
      "[TORCH_VITAL] Format.count\t\t 1 of 2\n"
      "[TORCH_VITAL] Format.evaluated\t\t 0\n"
      "[TORCH_VITAL] Format.real\t\t 1\n"
      "[TORCH_VITAL] Life.stages\t\t before main, in main, after main\n";
  EXPECT_EQ(output_of_program("OPSCOPE_VITAL=1"), expected);
  EXPECT_EQ(output_of_program("TORCH_VITAL=0"), expected);
}

TEST(VitalsProgram, EvaluatesAndPrintsNothingWhileTheyAreOff) { EXPECT_EQ(output_of_program(""), ""); }

TEST(VitalsOff, OnlyAForcedVitalIsKept) {
  EXPECT_FALSE(set_vital("Off", "dropped", "1"));
  EXPECT_TRUE(set_vital("Off", "forced", "1", true));
  EXPECT_EQ(read_vitals(), "");
  begin_recording_vitals();
  EXPECT_THAT(read_vitals(), testing::AllOf(HasSubstr("Off.forced"), testing::Not(HasSubstr("Off.dropped"))));
  end_recording_vitals();
}

class StoredVitals : public testing::Test {
 public:
  void SetUp() override {
    begin_recording_vitals();
    listen_to_vitals(
        [writer = std::make_shared<VitalsWriter>(scratch.path())](
            std::string_view key, std::string_view text, bool appends) { writer->store({key, text, appends}); });
  }
  void TearDown() override {
    listen_to_vitals({});
    end_recording_vitals();
  }

  ScratchFolder scratch;
};

TEST_F(StoredVitals, ThreadsLoseAndInterleaveNothing) {
  constexpr int kThreads = 4;
  constexpr int kTurns = 500;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int id = 0; id < kThreads; ++id) {
      threads.emplace_back([&, id] {
        for (int turn = 0; turn < kTurns; ++turn) {
          OPSCOPE_VITAL(Test, pairs) << id << id;
          set_vital("Thread", std::to_string(id), std::to_string(turn));
          if (turn % 100 == 0) {
            EXPECT_THAT(read_vitals(), HasSubstr("Test.pairs"));
          }
        }
      });
    }
  }
  Vitals stored = read_vitals_file(scratch.path()).vitals;
  const std::string& pairs = stored["Test.pairs"];
  ASSERT_EQ(pairs.size(), 2 * kThreads * kTurns);
  for (std::size_t i = 0; i < pairs.size(); i += 2) ASSERT_EQ(pairs[i], pairs[i + 1]);
  EXPECT_EQ(stored["Thread.3"], "499");
}

TEST_F(StoredVitals, TheFileStaysSmallAndIsWholeAtEveryMoment) {
  OPSCOPE_VITAL(Test, early) << "kept";
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) ASSERT_EQ(read_vitals_file(scratch.path()).vitals["Test.early"], "kept");
  });
  for (int step = 0; step < 100'000; ++step) set_vital("Test", "step", std::to_string(step));
  EXPECT_EQ(read_vitals_file(scratch.path()).vitals["Test.step"], "99999");
  EXPECT_LT(std::filesystem::file_size(scratch.path() / "vitals.ops"), 1 << 20);
}

TEST_F(StoredVitals, AFileThatIsCutAnywhereGivesAnEarlierState) {
  for (const char* value : {"first", "second"}) set_vital("Test", "cut", value);
  listen_to_vitals({});
  const std::string bytes = file_bytes(scratch.path() / "vitals.ops");
  for (std::size_t cut = bytes.size() - 40; cut < bytes.size(); ++cut) {
    set_file_bytes(scratch.path() / "vitals.ops", bytes.substr(0, cut));
    EXPECT_THAT(read_vitals_file(scratch.path()).vitals["Test.cut"], testing::AnyOf("", "first"));
  }
}

TEST_F(StoredVitals, AForkedChildLeavesItsParentsFileAlone) {
  set_vital("Test", "owner", "parent");
  const pid_t child = ::fork();
  if (child == 0) ::_exit(set_vital("Test", "owner", "child", true) ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(read_vitals_file(scratch.path()).vitals["Test.owner"], "parent");
}

TEST_F(StoredVitals, AFailureToStoreIsOneWarning) {
  testing::internal::CaptureStderr();
  listen_to_vitals([](std::string_view, std::string_view, bool) { throw std::runtime_error("disk full"); });
  for (const char* value : {"1", "2"}) EXPECT_TRUE(set_vital("Test", "unstored", value));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "opscope: warning: vitals are no longer stored: disk full\n");
}

}  // namespace
}  // namespace opscope
