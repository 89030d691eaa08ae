#include "culpa/golden/kernel_tester.h"

#include <algorithm>

#include "culpa/numerics/precision.h"
#include "culpa/tensor/gather.h"

namespace culpa::golden {
namespace {

using End = Outcome::End;

std::string trespass(const LaunchRequest& order, const Outcome& outcome) {
  Strings found;
  const auto add = [&](std::string sentence) {
    return !sentence.empty() && (found.push_back(std::move(sentence)), true);
  };
  for (size_t k = 0; k < outcome.outputs.size(); ++k)
    add(order.outputs[k].overrun(outcome.outputs[k], fmt::format("output {}", k)));
  for (size_t k = 0; k < outcome.inputs.size(); ++k)
    if (const std::string label = fmt::format("input {}", k);
        !add(order.inputs[k].overrun(outcome.inputs[k], label)))
      add(order.inputs[k].change(outcome.inputs[k], label));
  return join(found, "\n");
}

Kind kind_of(End end) {
  if (end == End::CompileError)
    return Kind::CompileError;
  return end == End::Timeout ? Kind::Timeout : Kind::Crash;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return same_type(a, b) && items_of(a)->bytes() == items_of(b)->bytes();
}

} // namespace

bool LaunchCheck::agrees_with(const LaunchCheck& other) const {
  return call.failure.has_value() == other.call.failure.has_value() &&
         std::ranges::equal(call.actual, other.call.actual, same_bits);
}

Call call_for(const Test& test, const Case& data) {
  Call call{.name = test.name,
            .arguments = data.point.id(),
            .inputs = data.inputs,
            .expected = data.expected};
  for (const Tensor& input : data.inputs)
    if (is_continuous(input.dtype()))
      call.precision = coarser(call.precision, input.dtype());
  call.rerun = [&test, point = data.point](std::span<const Tensor> inputs) {
    try {
      return std::optional(test.golden({inputs.begin(), inputs.end()}, point));
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception&) {
      return std::optional<Tensors>();
    }
  };
  return call;
}

KernelTester::KernelTester(const Plan& plan,
                           std::function<std::unique_ptr<Executor>()> make_executor)
    : plan_(plan), make_executor_(std::move(make_executor)) {}

LaunchRequest KernelTester::request_for(const Case& data, Fills fills) const {
  LaunchRequest order{plan_.example_for(data.point).id(), data.point};
  for (const Tensor& input : data.inputs)
    order.inputs.push_back(Block::for_input(input, data.point.layout, fills.guards));
  // Or a kernel that copies one element too many would write just what was there.
  const Fill other = fills.guards == Fill::Junk ? Fill::Poison : Fill::Junk;
  for (const Tensor& output : data.expected)
    order.outputs.push_back(
        Block::for_output(output, plan_.test.zeroed_outputs ? Fill::Zeros : fills.outputs, other));
  return order;
}

Outcome KernelTester::prepare(const LaunchRequest& order) {
  if (!executor_)
    executor_ = make_executor_();
  if (builds_.contains(order.build))
    return {};
  compiles_ += plan_.test.kernel.is_compiled;
  Outcome outcome = executor_->prepare(order);
  if (outcome.end == End::Done)
    builds_.insert(order.build);
  return outcome;
}

Outcome KernelTester::perform(const LaunchRequest& order) {
  Outcome outcome = prepare(order);
  has_launched_ |= outcome.end == End::Done;
  return outcome.end == End::Done ? executor_->launch(order) : outcome;
}

std::optional<Call::Failure> KernelTester::failure_in(const LaunchRequest& order,
                                                      const Outcome& outcome) {
  if (outcome.end == End::Unavailable)
    throw Unavailable("{}", outcome.message);
  if (!outcome.device.empty())
    device_ = outcome.device;
  Call::Failure failure{kind_of(outcome.end), outcome.message};
  if (outcome.end == End::Done)
    failure = {Kind::Overrun, trespass(order, outcome)};
  if (outcome.end == End::Done && failure.message.empty())
    return std::nullopt;
  executor_.reset();
  builds_.clear();
  return failure;
}

std::optional<Call::Failure> KernelTester::compile(const Case& data) {
  const LaunchRequest order = request_for(data, {});
  return failure_in(order, prepare(order));
}

std::unique_ptr<LaunchCheck> KernelTester::launch(const Case& data, Fills fills) {
  const LaunchRequest order = request_for(data, fills);
  Call call = call_for(plan_.test, data);
  // A kernel may take its sizes from its first call, so the example is launched as well as built.
  if (const Point example = plan_.example_for(data.point);
      !builds_.contains(order.build) &&
      !std::ranges::equal(example.sizes, data.point.sizes, {}, &Point::Extent::value,
                          &Point::Extent::value))
    if (const std::optional<Case> first = try_case(plan_.test, example)) {
      const LaunchRequest opening = request_for(*first, {});
      call.failure = failure_in(opening, perform(opening));
    }

  if (!call.failure) {
    const Outcome outcome = perform(order);
    call.failure = failure_in(order, outcome);
    call.seconds = outcome.seconds;
    call.actual = outcome.returned.value_or(Tensors());
    for (size_t k = 0; !outcome.returned && k < outcome.outputs.size(); ++k) {
      call.actual.push_back(outcome.outputs[k].tensor());
      call.poisoned.push_back(fills.outputs == Fill::Poison && !plan_.test.zeroed_outputs);
    }
  }
  return std::make_unique<LaunchCheck>(data, fills, std::move(call), plan_.tolerances);
}

std::unique_ptr<LaunchCheck> KernelTester::examine(const Case& data) {
  std::unique_ptr<LaunchCheck> first = launch(data);
  if (first->fails())
    return first;
  std::unique_ptr<LaunchCheck> second = launch(data, {Fill::Junk, Fill::Junk});
  return std::move(second->trial.grade() > first->trial.grade() ? second : first);
}

std::unique_ptr<LaunchCheck> KernelTester::examine(const Point& point) {
  const std::optional<Case> data = try_case(plan_.test, point);
  try {
    return data ? examine(*data) : nullptr;
  } catch (const Unavailable&) {
    return nullptr;
  }
}

} // namespace culpa::golden
