#include "culpa/frontends/onnx/operand_rules.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include <fmt/core.h>

#include "culpa/tensor/elements.h"

namespace culpa::onnx {
namespace {

/// The least and the greatest of some numbers, and zero.
struct Extent {
  double low = 0;
  double high = 0;

  double peak() const { return std::max(-low, high); }
};

/// One node, with the values that it had in a run.
class Application {
public:
  Application(const Imported& model, NodeId id, const Values& values)
      : model_(model), values_(values), node_(model.proto_of(id)) {}

  std::optional<std::string> why_invalid() const {
    if (is_recurrent(node_))
      return why_state_misfits();
    if (const Tensor* total = operand(6); node_.op == "GroupQueryAttention" && total)
      if (const Extent last = extent(5); last.low < 0 || last.high >= extent(6).high)
        return fmt::format("'{}' holds a position outside the total length of {}", node_.inputs[5],
                           extent(6).high);
    return std::nullopt;
  }

  bool may_be_undefined() const {
    if (node_.op == "GroupQueryAttention")
      return leaves_cache_unfilled();
    const Tensor* result = node_.outputs.empty() ? nullptr : model_.find(node_.outputs[0], values_);
    if (!node_.domain.empty() || !result || !operand(0) || !is_integral(result->dtype()) ||
        result->dtype() == DType::Bool || result->dtype() == DType::String)
      return false;
    const bool has_sign = is_signed(result->dtype());
    const double limit = std::exp2(bit_width(result->dtype()) - (has_sign ? 1 : 0));
    if (node_.is("Cast") || node_.is("CastLike"))
      return is_float(operand(0)->dtype()) &&
             (extent(0).high >= limit || extent(0).low <= (has_sign ? -limit - 1 : -1));
    if (node_.is("Div") || node_.is("Mod"))
      return operand(1) && std::ranges::count(to_doubles(*operand(1)), 0) > 0;
    if (node_.is("BitShift"))
      return extent(1).high >= bit_width(result->dtype());
    // Unsigned numbers wrap round everywhere, but what signed ones do on overflow is open.
    const bool wraps = !has_sign && (node_.is("Add") || node_.is("Sub") || node_.is("Mul"));
    return !wraps && largest_intermediate(*result) >= std::min(limit, exact_limit());
  }

private:
  const Tensor* operand(size_t index) const {
    return index < node_.inputs.size() ? model_.find(node_.inputs[index], values_) : nullptr;
  }

  Extent extent(size_t index) const {
    Extent found;
    for (const double value : operand(index) ? to_doubles(*operand(index)) : std::vector<double>())
      found = {std::min(found.low, value),
               std::isnan(value) ? HUGE_VAL : std::max(found.high, value)};
    return found;
  }

  std::optional<std::string> why_state_misfits() const {
    const size_t batch_axis = node_.integer("layout", 0) == 0 ? 1 : 0;
    const Tensor* data = operand(0);
    if (!data || data->rank() != 3)
      return std::nullopt;
    const int64_t batch = data->shape()[batch_axis];
    for (const size_t index : {4, 5, 6})
      if (const Tensor* state = operand(index);
          state && state->rank() == (index == 4 ? 1 : 3) &&
          state->shape()[index == 4 ? 0 : batch_axis] != batch)
        return fmt::format("'{}' is {}, which does not fit a batch of {}", node_.inputs[index],
                           describe(*state), batch);
    return std::nullopt;
  }

  /// The part of the new cache that lies past a row's last token may hold anything.
  bool leaves_cache_unfilled() const {
    const Tensor *past = operand(3), *lasts = operand(5);
    const double room = std::max(
        extent(6).high, past && past->rank() == 4 ? static_cast<double>(past->shape()[2]) : 0);
    return lasts &&
           std::ranges::any_of(to_doubles(*lasts), [&](double last) { return last + 1 != room; });
  }

  /// These are defined on real numbers, and may well be computed in float32.
  double exact_limit() const {
    static const std::unordered_set<std::string_view> kReal = {"Gemm", "Pow", "ReduceL2",
                                                               "ReduceMean", "Resize"};
    return kReal.contains(node_.op) ? 0x1p24 : HUGE_VAL;
  }

  /// An upper bound on the integers that the op computes on its way.
  double largest_intermediate(const Tensor& result) const {
    const std::string_view op = node_.op;
    const Tensor& first = *operand(0);
    const auto peak = [&](size_t index) { return extent(index).peak(); };
    const auto longest = static_cast<double>(first.rank() ? std::ranges::max(first.shape()) : 1);
    const double terms =
        op.starts_with("Reduce") && result.size() > 0
            ? static_cast<double>(first.size()) / static_cast<double>(result.size())
            : longest;
    if (op == "Add" || op == "Sub")
      return peak(0) + peak(1);
    if (op == "Mul" || op == "PRelu")
      return peak(0) * peak(1);
    if (op == "MatMul" || op == "Gemm" || op == "Einsum")
      return peak(0) * std::max(peak(1), 1.0) * terms + peak(2);
    if (op == "CumSum" || op == "ReduceSum" || op == "ReduceL1" || op == "ReduceMean")
      return peak(0) * terms;
    if (op == "ReduceSumSquare" || op == "ReduceL2")
      return peak(0) * peak(0) * terms;
    if (op == "CumProd" || op == "ReduceProd")
      return std::pow(peak(0), terms);
    if (op == "Pow")
      return extent(1).low < 0 ? HUGE_VAL : std::pow(peak(0), peak(1));
    return op == "Neg" || op == "Abs" || op == "Resize" ? peak(0) : 0;
  }

  const Imported& model_;
  const Values& values_;
  const NodeProto& node_;
};

} // namespace

std::optional<std::string> why_invalid(const Imported& model, const Values& values) {
  for (const NodeId id : model.graph.all_nodes())
    if (const std::optional<std::string> reason = Application(model, id, values).why_invalid())
      return fmt::format("at node '{}', {}", model.graph.node(id).name, *reason);
  return std::nullopt;
}

bool may_be_undefined(const Imported& model, const Values& values, const NodeSet& nodes) {
  return std::ranges::any_of(nodes, [&](NodeId id) {
    // Arithmetic on shapes and weights is the same for every sample.
    const std::vector<ValueId>& results = model.graph.node(id).outputs;
    return !results.empty() && model.graph.value(results.front()).known == Known::AtRunTime &&
           Application(model, id, values).may_be_undefined();
  });
}

} // namespace culpa::onnx
