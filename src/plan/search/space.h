// The layouts that a search considers.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "plan/cost/setup.h"

namespace opscope::plan {

using Refusals = std::map<std::string_view, long>;

class Space {
 public:
  // Notes in the setup what it assumes. `node_gpus` bounds tp unless the user lists it.
  Space(Setup& setup, int node_gpus);

  // The ways to divide the devices and the batch: layouts with their degrees and micro-batches set.
  const std::vector<Layout>& divisions() const { return divisions_; }
  const Refusals& refusals() const { return refusals_; }

  // Calls `visit` with each layout of a division that can run, and counts the others.
  void for_each(const Layout& division, Refusals& refusals, const std::function<void(const Layout&)>& visit) const;

  // If so, for_each gives layouts that recompute nothing or selectively, and leaves full recomputation to the caller.
  bool leaves_recompute_open() const { return leaves_recompute_open_; }

  const Layout& common() const { return common_; }

 private:
  struct Axis {
    const Dimension* dimension;
    std::vector<int> values;
  };

  bool is_listed(std::string_view name) const { return listed_.contains(name); }
  std::vector<int> candidates(const Setup& setup, std::string_view name, std::vector<int> usual) const;
  bool allows(std::string_view name, int value) const;
  void divide_devices(const Setup& setup, int node_gpus);
  void divide_batch(const Setup& setup, Layout layout);
  void add_axes(const Setup& setup);
  void walk(std::size_t axis, Layout& layout, Refusals& refusals,
            const std::function<void(const Layout&)>& visit) const;
  std::string_view flaw_of(const Layout& layout) const;

  Model model_;
  Layout common_;
  std::map<std::string_view, std::vector<int>> listed_;
  std::vector<Axis> axes_;
  std::vector<Layout> divisions_;
  Refusals refusals_;
  bool leaves_recompute_open_ = false;
  bool ends_may_be_empty_ = false;
};

}  // namespace opscope::plan
