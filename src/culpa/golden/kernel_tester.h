#pragma once

#include <set>

#include "culpa/golden/case.h"
#include "culpa/golden/executor.h"
#include "culpa/golden/plan.h"
#include "culpa/support/cancellation.h"
#include "culpa/watch/call_check.h"

namespace culpa::golden {

/// What the memory round the inputs, and within the outputs, holds before a launch.
struct Fills {
  Fill guards = Fill::Poison;
  Fill outputs = Fill::Poison;
};

/// One launch, and the verdict on it.
struct LaunchCheck {
  LaunchCheck(Case heard, Fills used, Call made, const Tolerances& tolerances)
      : data(std::move(heard)), fills(used), call(std::move(made)), trial(call, tolerances) {}
  LaunchCheck(const LaunchCheck&) = delete;
  LaunchCheck& operator=(const LaunchCheck&) = delete;

  bool fails() const { return trial.grade() == Grade::Fail; }
  /// Whether the two launches ended alike, bit for bit.
  bool agrees_with(const LaunchCheck& other) const;

  Case data;
  Fills fills;
  Call call;
  CallCheck trial;
};

/// Launches a test's kernel, and judges what it did. Methods throw `Unavailable`.
class KernelTester {
public:
  /// `make_executor` is called again whenever a kernel may have left its process or its device
  /// unsound.
  KernelTester(const Plan& plan, std::function<std::unique_ptr<Executor>()> make_executor);

  const Plan& plan() const { return plan_; }
  const std::string& device() const { return device_; }
  bool has_launched() const { return has_launched_; }
  size_t compiles() const { return compiles_; }

  /// Only compiles. Gives what went wrong, if anything did.
  std::optional<Call::Failure> compile(const Case& data);
  std::unique_ptr<LaunchCheck> launch(const Case& data, Fills fills = {});
  /// Launches twice, with different fills. Gives the worse.
  std::unique_ptr<LaunchCheck> examine(const Case& data);
  /// As `examine`. Gives null where the golden or the device cannot do the point.
  std::unique_ptr<LaunchCheck> examine(const Point& point);

private:
  LaunchRequest request_for(const Case& data, Fills fills) const;
  Outcome prepare(const LaunchRequest& order);
  Outcome perform(const LaunchRequest& order);
  std::optional<Call::Failure> failure_in(const LaunchRequest& order, const Outcome& outcome);

  const Plan& plan_;
  std::function<std::unique_ptr<Executor>()> make_executor_;
  std::unique_ptr<Executor> executor_;
  /// The builds that the executor has.
  std::set<std::string> builds_;
  std::string device_;
  size_t compiles_ = 0;
  bool has_launched_ = false;
};

/// The call of a case, with no result from the kernel yet.
Call call_for(const Test& test, const Case& data);

} // namespace culpa::golden
