#pragma once

#include <nanobind/nanobind.h>

namespace opscope::python {

// While one exists, the program's signal handlers do not run, so no exception of theirs can be taken for opscope's own
// or be caught by code that opscope calls. They run right afterwards. Needs the GIL.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();

 private:
  void run_due_handlers();

  bool is_outermost_;
  nanobind::object interruption_;  // what a handler raised that was due already
};

}  // namespace opscope::python
