#include <gtest/gtest.h>

#include "analysis/sharing/messages.h"
#include "base/error.h"

namespace opscope::sharing {
namespace {

Answer sent_and_received(const ProcessDiagnosis& process) { return decode<Answer>(encode(Answer{process})); }

TEST(SharedDiagnosis, IsRefusedIfItsPartsDoNotFit) {
  const ProcessDiagnosis sound{
      .own = {.warnings = {{.kind = WarningKind::kMoreDamage, .counts = {3}}}, .processes = 1}};
  EXPECT_EQ(sent_and_received(sound).front().own.warnings, sound.own.warnings);
  using Change = void (*)(ProcessDiagnosis&);
  const Change changes[] = {
      [](ProcessDiagnosis& process) { process.own.warnings.front().counts.clear(); },
      [](ProcessDiagnosis& process) { process.own.observation = Observation::kReplay; },
      [](ProcessDiagnosis& process) { process.own.crash = Finding{.evidence = NoGradient{}}; },
      [](ProcessDiagnosis& process) { process.own.findings = {{.evidence = BrokenLaw{Breach::kRoundedAway}}}; },
      [](ProcessDiagnosis& process) { process.laws.emplace().verdicts.findings = {{.evidence = Crash{}}}; },
      [](ProcessDiagnosis& process) { process.laws.emplace().replica.emplace().parameters["weight"]; },
      [](ProcessDiagnosis& process) { process.tail.emplace().groups["world"].calls.emplace_back(); },
  };
  for (const Change& change : changes) {
    ProcessDiagnosis process = sound;
    change(process);
    EXPECT_THROW(sent_and_received(process), Error) << &change - changes;
  }
}

}  // namespace
}  // namespace opscope::sharing
