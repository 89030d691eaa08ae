#include "culpa/watch/open_ops.h"

namespace culpa {
namespace {

std::optional<std::vector<Tensor>> rerun_choosing(const Call& call, const ChooseAnswer& choose) {
  std::optional<std::vector<Tensor>> results;
  if (call.intercept && (call.rerun || call.rerun_with_plan))
    call.intercept(choose, [&] {
      results =
          call.rerun_with_plan ? call.rerun_with_plan(call.inputs, {}) : call.rerun(call.inputs);
    });
  return results;
}

} // namespace

OpenOps open_ops_in(const Call& call) {
  OpenOps open;
  rerun_choosing(call, [&](const OpenOp& op) {
    open.ops.push_back(op);
    return std::vector<Tensor>();
  });
  open.rerun = [&call](size_t position, const std::vector<Tensor>& answer) {
    size_t seen = 0;
    return rerun_choosing(
        call, [&](const OpenOp&) { return seen++ == position ? answer : std::vector<Tensor>(); });
  };
  return open;
}

} // namespace culpa
