#pragma once

#include <set>

#include "culpa/golden/executor.h"
#include "culpa/golden/plan.h"
#include "culpa/golden/point_data.h"
#include "culpa/support/cancellation.h"
#include "culpa/watch/call_check.h"

namespace culpa::golden {

/// What the memory around the inputs, and within the outputs, holds before a launch.
struct Fills {
  Fill guards = Fill::Poison;
  Fill outputs = Fill::Poison;
};

/// One launch, and its grade.
struct LaunchCheck {
  LaunchCheck(PointData given, Fills used, Call made, const Tolerances& tolerances)
      : data(std::move(given)), fills(used), call(std::move(made)), grading(call, tolerances) {}
  LaunchCheck(const LaunchCheck&) = delete;
  LaunchCheck& operator=(const LaunchCheck&) = delete;

  bool fails() const { return grading.grade() == Grade::Fail; }
  bool passes() const { return !fails() && grading.grade() != Grade::Unchecked; }
  /// Whether the two launches ended alike, bit for bit.
  bool agrees_with(const LaunchCheck& other) const;

  PointData data;
  Fills fills;
  Call call;
  CallCheck grading;
};

/// Launches a test's kernel, and judges what it did. Methods throw `Unavailable`.
class KernelTester {
public:
  /// `make_executor` is called again whenever a kernel may have corrupted its process or its
  /// device.
  KernelTester(const Plan& plan, std::function<std::unique_ptr<Executor>()> make_executor,
               Intercept intercept);

  const Plan& plan() const { return plan_; }
  const std::string& device() const { return device_; }
  bool has_launched() const { return has_launched_; }
  size_t compiles() const { return compiles_; }

  /// Only compiles. Gives what went wrong, if anything did.
  std::optional<Call::Failure> compile(const PointData& data);
  std::unique_ptr<LaunchCheck> launch(const PointData& data, Fills fills = {});
  /// Launches twice, with different fills. Gives the worse.
  std::unique_ptr<LaunchCheck> check(const PointData& data);
  /// As above, but gives null where the golden or the device cannot do the point.
  std::unique_ptr<LaunchCheck> check(const Point& point);
  /// Whether the kernel passes when it is compiled anew for the point's own sizes.
  bool passes_if_built_for(const Point& point);

private:
  void restart();
  LaunchRequest request_for(const PointData& data, Fills fills) const;
  LaunchResult prepare(const LaunchRequest& request);
  LaunchResult execute(const LaunchRequest& request);
  std::optional<Call::Failure> failure_in(const LaunchRequest& request, const LaunchResult& result);

  const Plan& plan_;
  std::function<std::unique_ptr<Executor>()> make_executor_;
  Intercept intercept_;
  std::unique_ptr<Executor> executor_;
  /// The builds that the executor has.
  std::set<std::string> builds_;
  std::string device_;
  size_t compiles_ = 0;
  bool has_launched_ = false;
};

/// The call at a point, with no result from the kernel yet.
Call call_for(const Test& test, const PointData& data);

} // namespace culpa::golden
