#include "report/plan/pictures.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "plan/balance/model_balance.h"
#include "plan/format.h"
#include "plan/input/text.h"
#include "report/plan/table.h"
#include "report/text.h"

namespace opscope::plan {
namespace {

constexpr std::size_t kMostTasks = 500'000;
constexpr double kLeft = 70;
constexpr double kWidth = 1100;
constexpr double kRight = 130;
constexpr double kTop = 70;
constexpr double kChartHeight = 220;
constexpr std::array<int, kPasses> kHues = {210, 25, 25, 140};

std::string xml_text(std::string_view text) { return xml_escaped(printable(text)); }

std::string label(double x, double y, std::string_view text, std::string_view anchor = "start") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor, xml_text(text));
}

std::string box(double x, double y, double width, double height, std::string_view fill) {
  return fmt::format("<rect x=\"{:.2f}\" y=\"{:.1f}\" width=\"{:.2f}\" height=\"{:.1f}\" fill=\"{}\"/>\n", x, y, width,
                     height, fill);
}

// Later chunks are darker.
std::string colour(Pass pass, double depth) {
  return fmt::format("hsl({},70%,{:.0f}%)", kHues[static_cast<int>(pass)], 72 - 24 * depth);
}

// Round numbers, about eight of them up to `most`.
std::vector<double> ticks(double most) {
  const double decade = std::pow(10, std::floor(std::log10(most / 8)));
  const double step = decade * (most / decade > 40 ? 10 : most / decade > 16 ? 5 : 2);
  std::vector<double> values;
  for (int index = 0; index * step <= most; ++index) values.push_back(index * step);
  return values;
}

class Drawing {
 public:
  explicit Drawing(const Scene& scene)
      : scene_(scene),
        timeline_(play(scene)),
        span_(timeline_.end > 0 ? timeline_.end : 1),
        row_(scene.pipeline.stages > 32 ? 13 : 22),
        chart_top_(kTop + row_ * scene.pipeline.stages + 50) {}

  std::string svg() const {
    const double height = chart_top_ + kChartHeight + 45;
    const double width = kLeft + kWidth + kRight;
    return fmt::format(
               "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
               "font-family=\"sans-serif\" font-size=\"11\">\n",
               width, height) +
           box(0, 0, width, height, "white") + heading() + time_axis() + tasks() + memory_chart() + "</svg>\n";
  }

 private:
  double x_of(double time) const { return kLeft + kWidth * time / span_; }

  std::string heading() const {
    const Pipeline& pipeline = scene_.pipeline;
    std::string text = "<g font-size=\"15\">" +
                       label(kLeft, 24,
                             fmt::format("{}: {}, {} micro-batches, {} ms", scene_.title,
                                         kScheduleNames[static_cast<int>(pipeline.schedule)], pipeline.micro_batches,
                                         figure(timeline_.end))) +
                       "</g>\n";
    double x = kLeft;
    for (const Pass pass : {Pass::kForward, Pass::kBackward, Pass::kWeightGradient}) {
      if (pass == Pass::kWeightGradient && !pipeline.defers_weight_gradients()) continue;
      text += box(x, 40, 12, 12, colour(pass, 0)) + label(x + 17, 50, kPassNames[static_cast<int>(pass)]);
      x += 120;
    }
    return text + (pipeline.chunks > 1 ? label(x, 50, "later chunks are darker") : "") +
           label(kLeft + kWidth + 10, kTop - 6, "peak MB");
  }

  std::string time_axis() const {
    const double bottom = chart_top_ + kChartHeight;
    std::string text = label(kLeft + kWidth / 2, bottom + 34, "time, ms", "middle");
    for (const double time : ticks(span_)) {
      text += box(x_of(time), kTop, 1, bottom - kTop, "#eee") + label(x_of(time), bottom + 16, figure(time), "middle");
    }
    return text;
  }

  std::string tasks() const {
    std::string text;
    for (int stage = 0; stage < scene_.pipeline.stages; ++stage) {
      const double baseline = kTop + row_ * (stage + 0.5) + 3;
      text += label(kLeft - 6, baseline, fmt::format("stage {}", stage), "end") +
              box(kLeft + kWidth + 10, baseline - 5, 14, 3, stage_colour(stage)) +
              label(kLeft + kWidth + 30, baseline,
                    whole(scene_.peaks[stage]) + (scene_.peaks[stage] > scene_.budget ? " over" : ""));
    }
    const double label_width = 7 * std::ceil(std::log10(scene_.pipeline.micro_batches + 1)) + 1;
    for (const TimedTask& each : timeline_.tasks) {
      const double width = x_of(each.end) - x_of(each.start);
      const double top = kTop + row_ * each.stage;
      const double depth = each.task.chunk / std::max(1.0, scene_.pipeline.chunks - 1.0);
      text += box(x_of(each.start), top, width > 2.5 ? width - 0.6 : width, row_ - 2, colour(each.task.pass, depth));
      const std::string number = std::to_string(each.task.unit / scene_.pipeline.splits);
      if (width > label_width) text += label(x_of(each.start) + width / 2, top + row_ / 2 + 3, number, "middle");
    }
    return text;
  }

  std::string stage_colour(int stage) const {
    return fmt::format("hsl({},60%,42%)", 280 - 220 * stage / std::max(1, scene_.pipeline.stages - 1));
  }

  std::string memory_chart() const {
    const double most = 1.05 * std::max({scene_.budget, std::ranges::max(scene_.peaks), 1e-9});
    const auto y_of = [&](double memory) { return chart_top_ + kChartHeight * (1 - memory / most); };
    std::string text = label(kLeft, chart_top_ - 10, "Memory of each stage, MB");
    for (const double memory : ticks(most))
      text += box(kLeft, y_of(memory), kWidth, 1, "#eee") + label(kLeft - 6, y_of(memory) + 4, figure(memory), "end");
    for (int stage = scene_.pipeline.stages - 1; stage >= 0; --stage) {
      text += fmt::format("<path fill=\"none\" stroke=\"{}\" d=\"M{} {:.1f}", stage_colour(stage), kLeft,
                          y_of(timeline_.memory[stage].front().second));
      for (const auto& [time, memory] : timeline_.memory[stage])
        text += fmt::format("H{:.1f}V{:.1f}", x_of(time), y_of(memory));
      text += fmt::format("H{}\"/>\n", kLeft + kWidth);
    }
    return text + box(kLeft, y_of(scene_.budget), kWidth, 1.5, "#c00") +
           label(kLeft + kWidth + 10, y_of(scene_.budget) + 4, "budget " + whole(scene_.budget));
  }

  const Scene& scene_;
  Timeline timeline_;
  double span_;
  double row_;
  double chart_top_;
};

}  // namespace

Scene scene_of(std::string title, const Problem& problem, const Replay& plan) {
  return {std::move(title), problem.pipeline, plan.cells, problem.send, plan.peaks, problem.budget};
}

Scene scene_of(std::string title, const Estimate& estimate) {
  Scene scene{std::move(title), estimate.layout.pipeline(), {}, 1e3 * estimate.send_time, {}, estimate.budget / kMiB};
  for (const CellCost& cell : estimate.cells) scene.cells.push_back(in_problem_units(cell));
  for (const StageMemory& stage : estimate.stages) scene.peaks.push_back(stage.reserved / kMiB);
  return scene;
}

Timeline play(const Scene& scene) {
  const Pipeline& pipeline = scene.pipeline;
  Simulator simulator(pipeline);
  if (simulator.tasks() > kMostTasks)
    fail("{} tasks are too many to draw; take fewer micro-batches", with_commas(simulator.tasks()));
  Timeline timeline{simulator.run(scene.cells, scene.send), simulator.timeline()};
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    const std::vector<LiveSet> moments = peak_moments(pipeline, stage);
    const double saved = saved_at(fullest_moment(moments, pipeline, scene.cells, stage), pipeline, scene.cells, stage);
    timeline.memory.push_back({{0, scene.peaks[stage] - saved}});
  }
  for (const TimedTask& each : timeline.tasks) {
    if (each.task.pass == Pass::kInputGradient) continue;
    const double saved = scene.cells[pipeline.cell_of(each.task.chunk, each.stage)].saved / pipeline.splits;
    const bool is_forward = each.task.pass == Pass::kForward;
    const double before = timeline.memory[each.stage].back().second;
    timeline.memory[each.stage].emplace_back(is_forward ? each.start : each.end,
                                             before + (is_forward ? saved : -saved));
  }
  return timeline;
}

std::string timeline_svg(const Scene& scene) { return Drawing(scene).svg(); }

}  // namespace opscope::plan
