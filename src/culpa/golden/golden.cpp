#include "culpa/golden/golden.h"

#include "culpa/golden/diagnosis.h"
#include "culpa/golden/sandbox.h"
#include "culpa/golden/settings.h"
#include "culpa/report/terminal.h"
#include "culpa/watch/watch.h"

namespace culpa::golden {
namespace {

WatchOptions writing_to(const fs::path& out) {
  WatchOptions options;
  options.out = out;
  return options;
}

class TestRun {
public:
  TestRun(const Test& test, const Options& options, const Runtime& runtime)
      : options_(options), runtime_(runtime), settings_(options, test.kernel.platform),
        plan_(test, settings_.seed), watch_(writing_to(options.out)),
        tester_(plan_, [this] { return make_executor(); }, runtime.intercept) {}

  Report run() && {
    const std::vector<Point> points =
        options_.point.empty() ? plan_.sweep() : std::vector{plan_.parse(options_.point)};
    recorder().describe(run_info());
    if (settings_.mode == Mode::CompileOnly)
      compile(points);
    else
      launch(points);
    recorder().amend([&](Report& it) { it.total_compiles = it.compiles = tester_.compiles(); });
    for (const std::string& note : {settings_.note, describe_device()})
      if (!note.empty())
        recorder().note(note);
    return watch_.publish();
  }

private:
  CallRecorder& recorder() { return watch_.recorder(); }
  const std::string& name() const { return plan_.test.name; }

  RunInfo run_info() const {
    const std::string& platform = plan_.test.kernel.platform.name;
    return {.program = name(),
            .target = {platform, "", fmt::format("{}:{}", platform, settings_.device_index)},
            .reference = {"the golden"}};
  }

  std::string describe_device() const {
    return tester_.device().empty() ? "" : fmt::format("The device is {}.", tester_.device());
  }

  std::unique_ptr<Executor> make_executor() {
    const auto make_local = [this] {
      return std::make_unique<LocalExecutor>(plan_.test.kernel, settings_.mode,
                                             settings_.device_index, plan_.dynamic_sizes);
    };
    const bool can_isolate = options_.isolate && plan_.test.kernel.platform.survives_fork();
    recorder().amend([&](Report& it) { it.isolated = can_isolate; });
    if (can_isolate)
      return std::make_unique<Sandbox>(make_local, runtime_, options_.timeout);
    if (options_.isolate)
      recorder().note(
          "The device's driver has already started, and would not survive a fork. So the "
          "kernel ran in the test's own process, where a crash or a hang is not caught.");
    return make_local();
  }

  void compile(const std::vector<Point>& points) {
    if (!plan_.test.kernel.is_compiled)
      return recorder().leave_unchecked(name(), "it has no step of compiling, and was not run");
    std::set<std::string> builds;
    for (const Point& point : points) {
      const Point example = plan_.example_for(point);
      const std::optional<PointData> data =
          builds.insert(example.id()).second ? try_make_data(plan_.test, example) : std::nullopt;
      if (!data)
        continue;
      Call call = call_for(plan_.test, *data);
      call.failure = tester_.compile(*data);
      if (call.failure) {
        call.number = recorder().begin_call(name());
        LaunchCheck failure(*data, {}, std::move(call), plan_.tolerances);
        recorder().record(failure.grading, diagnose(tester_, failure));
        return;
      }
      recorder().amend([](Report& it) { it.watch->only_compiled = true; });
    }
    recorder().leave_unchecked(name(), "it was only compiled, and not run");
  }

  void launch(const std::vector<Point>& points) {
    bool has_failed = false;
    for (const Point& point : points) {
      if (point.backward && lacks_gradients_)
        return;
      const size_t number = recorder().begin_call(name());
      if (has_failed)
        recorder().mark_unchecked(name(), "an earlier point failed");
      else
        has_failed = fails(point, number);
    }
  }

  bool fails(const Point& point, size_t number) {
    std::string reason;
    std::unique_ptr<LaunchCheck> checked;
    try {
      if (const std::optional<PointData> data = try_make_data(plan_.test, point, &reason))
        checked = tester_.check(*data);
    } catch (const Unavailable& error) {
      if (number == 1 && point.layout == Layout::AsMade && !point.backward)
        throw;
      reason = error.what();
    }
    if (!checked) {
      // If the test's own sizes give no gradients, no others will.
      Point first_backward = plan_.nominal;
      first_backward.backward = true;
      lacks_gradients_ |= point.id() == first_backward.id();
      recorder().mark_unchecked(name(), fmt::format("at {}, {}", point.id(), reason));
      return false;
    }
    checked->call.number = number;
    recorder().record(checked->grading,
                      checked->fails() ? std::optional(diagnose(tester_, *checked)) : std::nullopt);
    return checked->fails();
  }

  const Options& options_;
  const Runtime& runtime_;
  Settings settings_;
  Plan plan_;
  Watch watch_;
  KernelTester tester_;
  bool lacks_gradients_ = false;
};

} // namespace

std::vector<Point> sweep(const Test& test) {
  return Plan(test, Settings({}, test.kernel.platform).seed).sweep();
}

Report check(const Test& test, const Options& options, const Runtime& runtime) {
  return TestRun(test, options, runtime).run();
}

Report check(const Test& test, const Options& options) { return check(test, options, {}); }

std::string to_text(const Report& report) { return render_for_terminal(report); }

} // namespace culpa::golden
