// Each command takes the arguments after its name, returns the exit status, and throws Error for trouble.
#pragma once

#include "cli/parser.h"

namespace opscope {
struct Diagnosis;
enum class Detail : std::uint8_t;
}  // namespace opscope

namespace opscope::cli {

// As for diff.
inline constexpr int kNothingFound = 0;
inline constexpr int kFindings = 1;
inline constexpr int kTrouble = 2;

int run_command(const Arguments& arguments);
int diagnose_command(const Arguments& arguments);
int replay_command(const Arguments& arguments);
int reproduce_command(const Arguments& arguments);
int compare_command(const Arguments& arguments);
int precision_command(const Arguments& arguments);
int graph_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int tensorboard_command(const Arguments& arguments);
int show_command(const Arguments& arguments);
int vitals_command(const Arguments& arguments);
int memory_command(const Arguments& arguments);
int setup_command(const Arguments& arguments);

// These exit with 0 if the answer is that it fits, and 1 if not.
int estimate_command(const Arguments& arguments);
int plan_command(const Arguments& arguments);
int balance_command(const Arguments& arguments);

// Returns the exit status that goes with it.
int print_diagnosis(const Diagnosis& diagnosis, bool as_json, Detail detail);

}  // namespace opscope::cli
