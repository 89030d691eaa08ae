#include "culpa/conversion/losses.h"

#include <algorithm>

#include "culpa/numerics/precision.h"

namespace culpa {
namespace {

/// The source's value in the converted one's format. A mask's stand-in for infinity is no data, so
/// there the converter's own choice stays.
Tensor ideal(const Tensor& source, const Tensor& converted) {
  if (source.dtype() == converted.dtype())
    return source;
  Tensor result(converted.dtype(), converted.shape());
  for_each_block(source, [&](Block block) {
    Block::Buffer numbers = block.read(source);
    const Block::Buffer theirs = block.read(converted);
    for (size_t i = 0; i < block.size; ++i)
      if (std::abs(numbers[i]) >= kSentinelMagnitude)
        numbers[i] = theirs[i];
    block.write(result, numbers);
  });
  return result;
}

struct Gap {
  Gap(const Tensor& result, const Tensor& source)
      : actual(result.dtype() == source.dtype() ? result : cast(result, source.dtype())),
        judgement(judge(actual, source, ErrorBound::for_tolerance({}))) {}

  bool is_overflow() const {
    return std::isinf(judgement.relative_error) && has(actual, NonFinite::Either);
  }

  Tensor actual;
  Judgement judgement;
};

class Meter {
public:
  Meter(const Correspondence& pairing, const Model& converted, std::array<const Values*, 2> values,
        Evaluator& target)
      : pairing_(pairing), model_(converted), values_(values), target_(target),
        losses_(pairing.steps.size()) {}

  std::vector<Loss> run(size_t batch_bytes) && {
    cut_steps();
    const std::vector<std::optional<Results>> results =
        target_.run_side_by_side(model_, cuts_, batch_bytes);
    for (size_t k = 0; k < results.size(); ++k)
      for (size_t next = 0; results[k] && next < results[k]->size(); ++next)
        if (const std::optional<Tensor>& result = (*results[k])[next])
          weigh(*result, pairing_.steps[k].results[next], losses_[k]);
    return std::move(losses_);
  }

private:
  const Tensor& tensor(size_t side, size_t link) const {
    return values_[side]->at(pairing_.links[link].values[side]);
  }

  void cut_steps() {
    const auto fed = std::make_shared<Values>(*values_[kConverted]);
    std::vector<bool> is_huge;
    for (size_t link = 0; link < pairing_.links.size(); ++link) {
      const Tensor best = ideal(tensor(kSource, link), tensor(kConverted, link));
      is_huge.push_back(Gap(best, tensor(kSource, link)).is_overflow());
      fed->set(pairing_.links[link].values[kConverted], best);
    }
    for (size_t k = 0; k < losses_.size(); ++k) {
      const Correspondence::Step& step = pairing_.steps[k];
      Cut& cut = cuts_.emplace_back(cut_out(model_.graph(), {step.nodes[kConverted], fed}));
      cut.outputs.clear();
      Loss& loss = losses_[k];
      for (const size_t link : step.results) {
        cut.outputs.push_back(pairing_.links[link].values[kConverted]);
        const Gap gap(tensor(kConverted, link), tensor(kSource, link));
        loss.accumulated = std::max(loss.accumulated, gap.judgement.relative_error);
      }
      loss.has_huge_operand =
          std::ranges::any_of(step.operands, [&](size_t link) -> bool { return is_huge[link]; });
    }
  }

  void weigh(const Tensor& result, size_t link, Loss& loss) const {
    const Tensor& source = tensor(kSource, link);
    if (loss.has_huge_operand || result.shape() != source.shape())
      return;
    const Gap gap(result, source);
    loss.local = std::max(loss.local.value_or(0), gap.judgement.relative_error);
    if (!gap.is_overflow())
      return;
    const ErrorBound rounding = ErrorBound::for_rounding(source, DType::Float16);
    loss.overflow = record(model_.graph().value(pairing_.links[link].values[kConverted]).name,
                           gap.actual, source, judge(gap.actual, source, rounding));
  }

  const Correspondence& pairing_;
  const Model& model_;
  std::array<const Values*, 2> values_;
  Evaluator& target_;
  std::vector<Cut> cuts_;
  std::vector<Loss> losses_;
};

} // namespace

void Loss::merge(const Loss& other) {
  local = std::max(local, other.local);
  accumulated = std::max(accumulated, other.accumulated);
  if (!overflow)
    overflow = other.overflow;
  has_huge_operand |= other.has_huge_operand;
}

std::vector<Loss> measure_losses(const Correspondence& pairing, const Model& converted,
                                 std::array<const Values*, 2> values, Evaluator& target,
                                 size_t batch_bytes) {
  return Meter(pairing, converted, values, target).run(batch_bytes);
}

} // namespace culpa
