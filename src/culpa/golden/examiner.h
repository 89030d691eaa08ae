#pragma once

#include <set>

#include "culpa/golden/case.h"
#include "culpa/golden/plan.h"
#include "culpa/golden/stage.h"
#include "culpa/support/cancellation.h"
#include "culpa/watch/trial.h"

namespace culpa::golden {

/// What the memory round the inputs, and within the outputs, holds before a launch.
struct Fills {
  Fill guards = Fill::Poison;
  Fill outputs = Fill::Poison;
};

/// One launch, and the verdict on it.
struct Hearing {
  Hearing(Case heard, Fills used, Call made, const Tolerances& tolerances)
      : data(std::move(heard)), fills(used), call(std::move(made)), trial(call, tolerances) {}
  Hearing(const Hearing&) = delete;
  Hearing& operator=(const Hearing&) = delete;

  bool fails() const { return trial.grade() == Grade::Fail; }
  /// Whether the two launches ended alike, bit for bit.
  bool agrees_with(const Hearing& other) const;

  Case data;
  Fills fills;
  Call call;
  Trial trial;
};

/// Launches a test's kernel, and judges what it did. Methods throw `Unavailable`.
class Examiner {
public:
  /// `hire` is called again whenever a kernel may have left its process or its device unsound.
  Examiner(const Plan& plan, std::function<std::unique_ptr<Performer>()> hire);

  const Plan& plan() const { return plan_; }
  const std::string& device() const { return device_; }
  bool has_launched() const { return has_launched_; }
  size_t compiles() const { return compiles_; }

  /// Only compiles. Gives what went wrong, if anything did.
  std::optional<Call::Offence> compile(const Case& data);
  std::unique_ptr<Hearing> launch(const Case& data, Fills fills = {});
  /// Launches twice, with different fills. Gives the worse.
  std::unique_ptr<Hearing> examine(const Case& data);
  /// As `examine`. Gives null where the golden or the device cannot do the point.
  std::unique_ptr<Hearing> examine(const Point& point);

private:
  Order order_for(const Case& data, Fills fills) const;
  Outcome prepare(const Order& order);
  Outcome perform(const Order& order);
  std::optional<Call::Offence> offence_in(const Order& order, const Outcome& outcome);

  const Plan& plan_;
  std::function<std::unique_ptr<Performer>()> hire_;
  std::unique_ptr<Performer> performer_;
  /// The builds that the performer has.
  std::set<std::string> builds_;
  std::string device_;
  size_t compiles_ = 0;
  bool has_launched_ = false;
};

/// The call of a case, with no result from the kernel yet.
Call call_for(const Test& test, const Case& data);

} // namespace culpa::golden
