#include "record/stall_watch.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <future>

namespace opscope {
namespace {

// A marker is its number in the stream, and the device has passed those below this.
std::atomic<std::size_t> passed_markers = 0;
std::size_t made_markers = 0;
std::array<std::size_t, 4> markers{0, 1, 2, 3};

constexpr adapter::Framework kMarkingFramework{
    .mark_stream = [](const char* /*device*/) noexcept -> void* { return &markers[made_markers++ % markers.size()]; },
    .pass_marker = [](void* marker) noexcept { return *static_cast<std::size_t*>(marker) < passed_markers; },
};

TEST(StallWatch, TellsWhereTheDeviceStandsAndWhenItGoesOn) {
  std::promise<CollectiveId> stalled;
  std::promise<void> resumed;
  StallWatch watch(kMarkingFramework, [&](bool is_stalled, CollectiveId reached) {
    if (is_stalled) {
      stalled.set_value(reached);
    } else {
      resumed.set_value();
    }
  });
  passed_markers = 2;
  for (const CollectiveId reached : {0, 1, 5, 6}) watch.mark("device", reached);
  EXPECT_EQ(stalled.get_future().get(), 5U);
  passed_markers += 2;
  EXPECT_EQ(resumed.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
  watch.stop();
}

}  // namespace
}  // namespace opscope
