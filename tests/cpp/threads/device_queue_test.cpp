// The order in which digests from several streams are handed on, against a device whose progress the test decides.
#include "record/device_queue.h"

#include <gtest/gtest.h>

#include <array>

namespace opscope {
namespace {

struct ToyLane {
  std::vector<std::size_t> launches;  // their numbers of jobs
  std::uint64_t started = 0;
  std::uint64_t sent = 0;
  bool is_held = false;
  bool is_capturing = false;
  bool has_failed = false;
};

constexpr const char* kFirst = "toy:0";
constexpr const char* kSecond = "toy:1";
std::array<ToyLane, 2> toy_lanes;

ToyLane& toy_lane(const char* device) { return toy_lanes[device == kFirst ? 0 : 1]; }

adapter::Arrival take_toy_digest(void* handle, std::uint64_t ticket, device::Sums* sums) noexcept {
  const auto& lane = *static_cast<ToyLane*>(handle);
  if (lane.has_failed) return adapter::Arrival::kLost;
  sums->zero = 1;
  return ticket < lane.sent && !lane.is_held ? adapter::Arrival::kReady : adapter::Arrival::kPending;
}

constexpr adapter::Framework kToyDevices{
    .devices = {
        .is_capturing = [](const char* device) noexcept { return toy_lane(device).is_capturing; },
        .current_lane = [](const char* device) noexcept -> void* {
          return toy_lane(device).is_capturing ? nullptr : &toy_lane(device);
        },
        .start_digests =
            [](void* handle, const device::Job* /*jobs*/, std::size_t count) noexcept {
              auto& lane = *static_cast<ToyLane*>(handle);
              lane.launches.push_back(count);
              return std::exchange(lane.started, lane.started + count);
            },
        .send_digests =
            [](void* handle) noexcept {
              auto& lane = *static_cast<ToyLane*>(handle);
              if (!lane.is_capturing) lane.sent = lane.started;
              return !lane.is_capturing;
            },
        .take_digest = take_toy_digest,
        .start_row_sketches =
            [](void* handle, const device::RowJob* /*job*/) noexcept {
              return static_cast<ToyLane*>(handle)->started++;
            },
        .take_row_sketches =
            [](void* handle, std::uint64_t ticket, float* sums) noexcept {
              *sums = static_cast<float>(ticket);
              device::Sums unused{};
              return take_toy_digest(handle, ticket, &unused);
            },
    }};

class DeviceQueueTest : public testing::Test {
 public:
  void SetUp() override { toy_lanes = {}; }

  bool start(const char* device, char name, DeviceQueue::Turn turn = DeviceQueue::Turn::kAfterActions) {
    static constexpr float kNumber = 0;
    const auto receive = [this, name](const Digest& /*digest*/) { order += name; };
    return queue.start({&kNumber, DType::kFloat32, {}, {}}, device, receive, turn);
  }
  // Notes the ticket that the device gave them.
  void start_rows(const char* device) {
    queue.start_rows({}, 1, device, [this](std::span<const RowSketch> rows) {
      order += std::to_string(static_cast<int>(rows[0][0]));
    });
  }
  void act() {
    queue.in_turn([this] { order += '|'; });
  }

  DeviceQueue queue{kToyDevices, std::chrono::milliseconds(20)};
  std::string order;
};

TEST_F(DeviceQueueTest, LaunchesOnceForEachStreamOfASubmission) {
  for (const char* device : {kFirst, kSecond, kFirst, kFirst}) start(device, 'a');
  queue.submit();
  start(kFirst, 'b');
  queue.flush();
  EXPECT_EQ(toy_lane(kFirst).launches, (std::vector<std::size_t>{3, 1}));
  EXPECT_EQ(toy_lane(kSecond).launches, std::vector<std::size_t>{1});
  EXPECT_EQ(order, "aaaba");
  EXPECT_TRUE(queue.is_idle());
}

TEST_F(DeviceQueueTest, AStreamThatIsBehindHoldsBackOnlyWhatMustFollowAnAction) {
  toy_lane(kFirst).is_held = true;
  start(kFirst, 'a');
  start(kSecond, 'b');
  act();
  start(kSecond, 'c');
  start(kSecond, 'd', DeviceQueue::Turn::kAnyTime);
  act();
  queue.flush();
  EXPECT_EQ(order, "bd");
  toy_lane(kFirst).is_held = false;
  queue.poll();
  EXPECT_EQ(order, "bda|c|");
}

TEST_F(DeviceQueueTest, RowsTakeTheirPlaceAmongTheDigests) {
  start(kFirst, 'a');
  start_rows(kFirst);
  start(kFirst, 'b');
  start_rows(kFirst);
  queue.drain();
  EXPECT_EQ(order, "a1b3");
}

TEST_F(DeviceQueueTest, RowsThatAreLostAreNoMissingStatistics) {
  toy_lane(kFirst).has_failed = toy_lane(kSecond).is_held = true;
  start_rows(kFirst);
  start_rows(kSecond);
  act();
  EXPECT_TRUE(queue.finish().empty());
  EXPECT_EQ(order, "|");
}

TEST_F(DeviceQueueTest, WhatADrainLeavesCanStillArrive) {
  toy_lane(kFirst).is_held = true;
  start(kFirst, 'a');
  act();
  queue.drain();
  EXPECT_EQ(order, "");
  toy_lane(kFirst).is_held = false;
  EXPECT_TRUE(queue.finish().empty());
  EXPECT_EQ(order, "a|");
}

TEST_F(DeviceQueueTest, NothingIsStartedOrAwaitedDuringACapture) {
  DeviceQueue patient(kToyDevices, std::chrono::hours(1));
  static constexpr float kNumber = 0;
  ASSERT_TRUE(patient.start({&kNumber, DType::kFloat32, {}, {}}, kFirst, [](const Digest& /*digest*/) {}));
  patient.submit();
  toy_lane(kFirst).is_capturing = true;
  EXPECT_TRUE(queue.is_capturing(kFirst));
  EXPECT_FALSE(start(kFirst, 'a'));
  patient.drain();
  EXPECT_FALSE(patient.is_idle());
  toy_lane(kFirst).is_capturing = false;
  patient.drain();
  EXPECT_TRUE(patient.is_idle());
}

TEST_F(DeviceQueueTest, TheEndNamesEachLossAndRunsTheActions) {
  toy_lane(kFirst).is_held = toy_lane(kSecond).has_failed = true;
  for (const char* device : {kFirst, kFirst, kSecond}) start(device, 'a');
  act();
  EXPECT_EQ(queue.finish(),
            (std::vector<std::string>{
                "toy:0 did not answer before the recording ended, so the statistics of 2 tensors are missing",
                "toy:1 could not compute some digests, so the statistics of 1 tensor are missing"}));
  EXPECT_EQ(order, "|");
}

}  // namespace
}  // namespace opscope
