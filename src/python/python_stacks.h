#pragma once

#include <nanobind/nanobind.h>

#include "record/stack_source.h"

namespace opscope::python {

// Python's stack, named by the package's `_places.Places` object. Never destroyed.
class PythonStacks final : public StackSource {
 public:
  explicit PythonStacks(nanobind::object places);

  void capture(std::vector<RawFrame>& frames, const void* outer) override;
  const void* innermost_frame() override;
  FrameDescription describe_frame(const RawFrame& frame) override;
  ModuleDescription describe_module(const void* module) override;

  bool needs_gil() const { return needs_gil_; }

 private:
  void capture_without_gil(std::vector<RawFrame>& frames, const void* outer) const;
  void capture_with_gil(std::vector<RawFrame>& frames, const void* outer) const;

  nanobind::object places_;
  nanobind::object module_call_code_;
  bool needs_gil_ = true;
};

// By an opscope._places.Places. Needs the GIL.
FrameDescription describe_line(nanobind::handle places, nanobind::handle code, int line);

}  // namespace opscope::python
