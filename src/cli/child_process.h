#pragma once

#include <functional>

#include "cli/parser.h"

namespace opscope::cli {

// Throws Error if PATH has no such program, or it may not be run.
void require_program(const std::string& name);

// Runs a command and returns its status as waitpid gives it. Signals sent to this process go to the child, and the
// child dies with it. Throws Error if the command cannot be started.
// `prepare` is called in the child, which exits with the message of anything that it throws.
int run_child(const Arguments& command, const std::function<void()>& prepare = {});

// The child's exit status. If a signal killed the child, it kills this process too, so that callers see the same.
int exit_like(int status);

}  // namespace opscope::cli
