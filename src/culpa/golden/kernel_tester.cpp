#include "culpa/golden/kernel_tester.h"

#include <algorithm>

#include "culpa/tensor/gather.h"

namespace culpa::golden {
namespace {

using End = LaunchResult::End;

std::string stray_writes(const LaunchRequest& request, const LaunchResult& result) {
  Strings found;
  for (size_t k = 0; k < result.outputs.size(); ++k)
    found.push_back(request.outputs[k].overrun(
        result.outputs[k],
        k < request.labels.size() ? request.labels[k] : fmt::format("output {}", k)));
  for (size_t k = 0; k < result.inputs.size(); ++k) {
    const std::string label = fmt::format("input {}", k);
    const std::string overrun = request.inputs[k].overrun(result.inputs[k], label);
    found.push_back(overrun.empty() ? request.inputs[k].change(result.inputs[k], label) : overrun);
  }
  std::erase(found, "");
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

Call call_for(const Test& test, const PointData& data) {
  Call call{.name = test.name,
            .arguments = data.point.id(),
            .inputs = data.inputs,
            .expected = data.expected,
            .labels = data.labels,
            .precision = test.precision};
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
                           std::function<std::unique_ptr<Executor>()> make_executor,
                           Intercept intercept)
    : plan_(plan), make_executor_(std::move(make_executor)), intercept_(std::move(intercept)) {}

LaunchRequest KernelTester::request_for(const PointData& data, Fills fills) const {
  LaunchRequest request{plan_.example_for(data.point).id(), data.point};
  request.labels = data.labels;
  for (const Tensor& input : data.inputs)
    request.inputs.push_back(Block::for_input(input, data.point.layout, fills.guards));
  // The guards of inputs and outputs differ, or copying one element too many would change nothing.
  const Fill other = fills.guards == Fill::Junk ? Fill::Poison : Fill::Junk;
  for (const Tensor& output : data.expected)
    request.outputs.push_back(
        Block::for_output(output, plan_.test.zeroed_outputs ? Fill::Zeros : fills.outputs, other));
  return request;
}

LaunchResult KernelTester::prepare(const LaunchRequest& request) {
  if (!executor_)
    executor_ = make_executor_();
  if (builds_.contains(request.build))
    return {};
  compiles_ += plan_.test.kernel.is_compiled;
  LaunchResult result = executor_->prepare(request);
  if (result.end == End::Done)
    builds_.insert(request.build);
  return result;
}

LaunchResult KernelTester::execute(const LaunchRequest& request) {
  LaunchResult result = prepare(request);
  has_launched_ |= result.end == End::Done;
  return result.end == End::Done ? executor_->launch(request) : result;
}

std::optional<Call::Failure> KernelTester::failure_in(const LaunchRequest& request,
                                                      const LaunchResult& result) {
  if (result.end == End::Unavailable)
    throw Unavailable("{}", result.message);
  if (!result.device.empty())
    device_ = result.device;
  Call::Failure failure{kind_of(result.end), result.message};
  if (result.end == End::Done)
    failure = {Kind::Overrun, stray_writes(request, result)};
  if (result.end == End::Done && failure.message.empty())
    return std::nullopt;
  restart();
  return failure;
}

void KernelTester::restart() {
  executor_.reset();
  builds_.clear();
}

std::optional<Call::Failure> KernelTester::compile(const PointData& data) {
  const LaunchRequest request = request_for(data, {});
  return failure_in(request, prepare(request));
}

std::unique_ptr<LaunchCheck> KernelTester::launch(const PointData& data, Fills fills) {
  const LaunchRequest request = request_for(data, fills);
  Call call = call_for(plan_.test, data);
  call.intercept = intercept_;
  // A kernel may take its sizes from its first call, so the example is launched as well as built.
  if (const Point example = plan_.example_for(data.point);
      !builds_.contains(request.build) &&
      !std::ranges::equal(example.sizes, data.point.sizes, {}, &Point::Extent::value,
                          &Point::Extent::value))
    if (const std::optional<PointData> first = try_make_data(plan_.test, example)) {
      const LaunchRequest first_request = request_for(*first, {});
      call.failure = failure_in(first_request, execute(first_request));
    }

  if (!call.failure) {
    const LaunchResult result = execute(request);
    call.failure = failure_in(request, result);
    call.seconds = result.seconds;
    call.actual = result.returned.value_or(Tensors());
    for (size_t k = 0; !result.returned && k < result.outputs.size(); ++k) {
      call.actual.push_back(result.outputs[k].tensor());
      call.poisoned.push_back(fills.outputs == Fill::Poison && !plan_.test.zeroed_outputs);
    }
  }
  return std::make_unique<LaunchCheck>(data, fills, std::move(call), plan_.tolerances);
}

std::unique_ptr<LaunchCheck> KernelTester::check(const PointData& data) {
  std::unique_ptr<LaunchCheck> first = launch(data);
  if (first->fails())
    return first;
  std::unique_ptr<LaunchCheck> second = launch(data, {Fill::Junk, Fill::Junk});
  return std::move(second->grading.grade() > first->grading.grade() ? second : first);
}

bool KernelTester::passes_if_built_for(const Point& point) {
  Plan plan = plan_;
  plan.nominal.sizes = point.sizes;
  restart(); // A device may serve only one process at a time.
  KernelTester other(plan, make_executor_, intercept_);
  const std::unique_ptr<LaunchCheck> checked = other.check(point);
  compiles_ += other.compiles_;
  return checked && checked->passes();
}

std::unique_ptr<LaunchCheck> KernelTester::check(const Point& point) {
  const std::optional<PointData> data = try_make_data(plan_.test, point);
  try {
    return data ? check(*data) : nullptr;
  } catch (const Unavailable&) {
    return nullptr;
  }
}

} // namespace culpa::golden
