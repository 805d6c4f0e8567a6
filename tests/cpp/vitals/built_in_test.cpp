#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "analysis/compare_runs/settings.h"
#include "analysis/vitals.h"
#include "base/process.h"
#include "base/secrets.h"
#include "record/duration_histogram.h"
#include "record/fatal_signals.h"
#include "report/vitals_report.h"
#include "scratch_folder.h"
#include "trace/trace.h"
#include "vitals/git_commit.h"

namespace opscope {
namespace {
namespace fs = std::filesystem;

void store(const fs::path& folder, const Vitals& vitals) {
  VitalsWriter writer(folder);
  for (const auto& [key, value] : vitals) writer.store({key, value});
}

TEST(DurationHistogram, PercentilesAreWithinHalfAPercent) {
  DurationHistogram histogram;
  for (int milliseconds = 1; milliseconds <= 1000; ++milliseconds) histogram.add(milliseconds / 1000.0);
  for (const double fraction : {0.5, 0.9, 0.99})
    EXPECT_NEAR(histogram.percentile(fraction), fraction, fraction * 0.0051);
  EXPECT_EQ(histogram.longest(), 1);
}

TEST(GitCommit, IsFoundThroughPackedBranchesAndWorktrees) {
  const ScratchFolder scratch;
  const fs::path git = scratch.path() / "main" / ".git";
  fs::create_directories(git / "worktrees" / "side");
  fs::create_directories(scratch.path() / "side" / "deep");
  set_file_bytes(git / "HEAD", "abc123\n");
  set_file_bytes(git / "packed-refs", "# pack-refs\n111 refs/heads/other/side\nbeef refs/heads/side\n");
  set_file_bytes(git / "worktrees" / "side" / "HEAD", "ref: refs/heads/side\n");
  set_file_bytes(git / "worktrees" / "side" / "commondir", "../..\n");
  set_file_bytes(scratch.path() / "side" / ".git", "gitdir: ../main/.git/worktrees/side\n");
  EXPECT_EQ(git_commit(scratch.path() / "main"), "abc123");
  EXPECT_EQ(git_commit(scratch.path() / "side" / "deep"), "beef");
  set_file_bytes(git / "HEAD", "ref: refs/heads/unborn\n");
  EXPECT_EQ(git_commit(scratch.path() / "main"), "");
}

TEST(Secrets, AreMaskedInsideScriptsAndMessages) {
  EXPECT_EQ(mask_secrets("login(token='a b'); run --api-key 123 --max-tokens 5 https://me:pw@example.com/x\n"),
            "login(token=***); run --api-key *** --max-tokens 5 https://***@example.com/x\n");
  EXPECT_EQ(mask_secrets("key='unclosed"), "key=***");
  EXPECT_EQ(mask_secrets(""), "");
}

TEST(RunState, WithoutAnEndingDependsOnTheProcess) {
  const std::string birth = process_birth(::getpid());
  for (const auto& [stored_birth, state] :
       {std::pair{birth, "running"}, {birth + "0", "killed"}, {"another machine's", "unknown"}}) {
    const ScratchFolder scratch;
    store(scratch.path(),
          {{"Run.state", "running"}, {"Process.id", std::to_string(::getpid())}, {"Process.birth", stored_birth}});
    EXPECT_EQ(read_process_vitals({.path = scratch.path()}).value("Run.state"), state);
  }
}

TEST(RunState, AnExitStatusOtherThanZeroIsNoFinish) {
  const ScratchFolder scratch;
  store(scratch.path(), {{"Run.state", "finished"}, {"Training.steps", "1"}, {"Host.name", "a"}});
  write_exit_file(exit_file_path(scratch.path()).c_str(), {.number = 3});
  std::vector processes(2, read_process_vitals({.path = scratch.path()}));
  processes[1].name = "rank 1";
  processes[1].vitals["Host.name"] = "b";
  EXPECT_THAT(vitals_text(processes), testing::AllOf(testing::StartsWith("rank 0 exited with status 3 after 1 step.\n"),
                                                     testing::EndsWith("rank 1, where it differs:\n  Host.name  b\n")));
}

TEST(FatalSignals, AHandlerThatCallsTheOneBeforeItIsNotEndedByThat) {
  const ScratchFolder scratch;
  static void (*earlier)(int) = nullptr;
  static volatile std::sig_atomic_t handled = 0;
  note_fatal_signals_in(scratch.path());
  earlier = std::signal(SIGHUP, [](int number) {
    if (earlier != SIG_DFL && earlier != SIG_IGN) earlier(number);
    handled = 1;
  });
  std::raise(SIGHUP);
  stop_noting_fatal_signals();
  EXPECT_NE(std::signal(SIGHUP, SIG_DFL), SIG_DFL);
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
  EXPECT_EQ(handled, 1);
  EXPECT_FALSE(read_exit_file(scratch.path()));
}

TEST(DifferingSettings, LeaveOutResultsAndIncidentals) {
  const ScratchFolder first;
  const ScratchFolder second;
  store(first.path(), {{"Settings.seed", "1"}, {"Version.torch", "2"}, {"Training.loss", "1"}, {"Process.id", "1"}});
  store(second.path(), {{"Settings.seed", "2"},
                        {"Version.torch", "2"},
                        {"Training.loss", "2"},
                        {"Environment.SLURM_JOB_ID", "5"},
                        {"Environment.OMP_NUM_THREADS", "4"}});
  EXPECT_THAT(differing_settings({.folder = first.path()}, {.folder = second.path()}),
              testing::ElementsAre(testing::FieldsAre("Environment.OMP_NUM_THREADS", "not set", "4"),
                                   testing::FieldsAre("Settings.seed", "1", "2")));
  EXPECT_THAT(differing_settings({.folder = first.path()}, {}), testing::IsEmpty());
}

}  // namespace
}  // namespace opscope
