#include "culpa/hunt/blame.h"

#include <algorithm>

#include "culpa/hunt/review.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// Two optimisers can make the same mistake, so one oracle does not overrule the reference.
constexpr int kMarginAgainstReference = 2;

/// Whether the oracle gives the target's result wherever the target is wrong.
bool sides_with_target(const Outcome& oracle, const Outcome& target) {
  if (oracle.evidence.size() != target.evidence.size())
    return false;
  for (size_t k = 0; k < target.evidence.size(); ++k) {
    const Evidence &theirs = oracle.evidence[k], &ours = target.evidence[k];
    if (ours.judgement.grade != Grade::Fail)
      continue;
    if (!theirs.actual)
      return false;
    // The noise was measured at the reference's shape, and round the reference's values.
    const ErrorBound bound = ours.judgement.flaw == Flaw::Value
                                 ? *ours.bound
                                 : ErrorBound::for_rounding(*ours.actual, DType::Float16);
    if (judge(*theirs.actual, *ours.actual, bound).grade == Grade::Fail)
      return false;
  }
  return true;
}

/// Whether the oracle gives the reference's result wherever the target is wrong. In other outputs,
/// both sides may be wrong alike.
bool sides_with_reference(const Outcome& oracle, const Outcome& target) {
  const auto agrees = [](const Evidence& theirs, const Evidence& ours) {
    return ours.judgement.grade != Grade::Fail || theirs.judgement.grade == Grade::Pass;
  };
  return oracle.passes() || (oracle.has_wrong_results() &&
                             std::ranges::equal(oracle.evidence, target.evidence, agrees));
}

bool is_plain(const Prober& prober, Backend& backend) {
  return trust_in(prober, backend) < TrustLevel::Optimising;
}

/// The specification needs no second. But its code can be wrong too, so blame is withheld if
/// several oracles contradict it and none agrees.
BlameDecision against_specification(const Case& culprit) {
  int for_target = 0;
  Oracles others(culprit.prober);
  while (const std::optional<Prober> oracle = others.next()) {
    const Outcome opinion = oracle->probe(culprit.cut);
    if (opinion.passes())
      return {Blame::Target, oracle->backend};
    for_target += opinion.has_wrong_results() && sides_with_target(opinion, culprit.outcome);
  }
  if (for_target < kMarginAgainstReference)
    return {Blame::Target};
  return {.note = fmt::format("{} other back ends agree with the target, and none with the "
                              "specification's formula.",
                              for_target)};
}

/// Other runtimes are given what the same exporter writes.
BlameDecision exporter_or_runtime(const Case& culprit, const BackendInfo& target) {
  const std::optional<Fault>& fault = culprit.outcome.fault;
  if (fault && contains(fault->message, target.exporter))
    return {Blame::Exporter};
  Oracles others(culprit.prober, TrustLevel::Optimising, target.exports_to);
  while (const std::optional<Prober> oracle = others.next()) {
    if (oracle->backend->info().exporter != target.exporter)
      break;
    const Outcome opinion = oracle->probe(culprit.cut);
    if (opinion.passes())
      return {Blame::Target, oracle->backend};
    if (opinion.has_wrong_results() && (fault || sides_with_target(opinion, culprit.outcome)))
      return {Blame::Exporter, oracle->backend};
  }
  return {.note = fmt::format("No other runtime settled whether {} or the runtime is wrong.",
                              target.exporter)};
}

/// The converted model is run again, with no accelerator. A target that names no exporter stands
/// for its converter too.
BlameDecision converter_or_accelerator(const Case& culprit, const BackendInfo& target,
                                       const Spec& unaccelerated) {
  const Blame converter = target.exporter.empty() ? Blame::Target : Blame::Exporter;
  const std::optional<Fault>& fault = culprit.outcome.fault;
  if (fault && fault->phase == Fault::Phase::Compile && target.exporter.empty())
    return {converter};
  const Outcome plain =
      culprit.prober.on(unaccelerated, Prober::Purpose::SecondOpinion).probe(culprit.cut);
  if (plain.passes())
    return {.blame = Blame::Target,
            .note = "The accelerator is at fault, and not the converter: the converted model is "
                    "right on the reference kernels."};
  if (plain.fails())
    return {.blame = converter,
            .note = "The converter is at fault, and not the accelerator: it fails with the "
                    "reference kernels too."};
  return {.note = "The reference kernels did not settle whether the converter or the accelerator "
                  "is wrong."};
}

} // namespace

TrustLevel trust_in(const Prober& prober, Backend& backend) {
  for (const Oracle& oracle : prober.context->backends.oracles(prober.model->format()))
    if (oracle.spec.name == backend.info().spec.name)
      return oracle.trust;
  return TrustLevel::Optimising;
}

bool is_definitive(const Prober& prober) {
  const Backends& backends = prober.context->backends;
  const std::string& format = prober.model->format();
  return backends.oracles(format).front().trust == TrustLevel::Definitive &&
         backends.default_reference(prober.context->options.target, format).text() ==
             prober.reference->backend()->info().spec.text();
}

Oracles::Oracles(const Prober& prober, TrustLevel least, const std::string& format)
    : prober_(prober), least_(least), format_(format.empty() ? prober.model->format() : format) {
  add(prober.context->backends.oracles(format_));
}

void Oracles::add(const std::vector<Oracle>& oracles) {
  for (const Oracle& oracle : oracles)
    if (oracle.trust <= least_ && oracle.spec.name != prober_.backend->info().spec.name &&
        oracle.spec.name != prober_.reference->backend()->info().spec.name)
      untried_.push_back(oracle);
  std::ranges::stable_sort(untried_, {}, &Oracle::trust);
}

std::optional<Prober> Oracles::next() {
  while (!untried_.empty() || add_installed()) {
    const Spec spec = untried_.front().spec;
    untried_.erase(untried_.begin());
    try {
      return prober_.on(spec, Prober::Purpose::SecondOpinion);
    } catch (const Error&) {
      continue; // It is not installed.
    }
  }
  return std::nullopt;
}

bool Oracles::add_installed() {
  if (least_ == TrustLevel::Optimising && !std::exchange(has_installed_, true))
    add(prober_.context->backends.installed_oracles(format_));
  return !untried_.empty();
}

void Oracles::prepare_next() const {
  try {
    if (!untried_.empty())
      prober_.context->backends.open(untried_.front().spec, prober_.model->format());
  } catch (const Error&) {
    return; // `next` passes over it.
  }
}

void start_first_oracle(const Prober& prober) {
  if (!is_definitive(prober))
    Oracles(prober).prepare_next();
}

bool is_closer_to_wider_result(const Case& culprit) {
  // Beyond this, it is not a matter of rounding.
  constexpr double kLargestError = 0.25;
  const Outcome& outcome = culprit.outcome;
  const Prober& prober = culprit.prober;
  const std::optional<Spec>& wider = prober.reference->backend()->info().wider;
  if (!outcome.has_wrong_results() || outcome.flaw != Flaw::Value || prober.earlier || !wider ||
      !is_definitive(prober))
    return false;
  // A sum of quantised integers can overflow, and so be off by any amount.
  const auto is_quantised = [&](ValueId id) { return prober.graph().value(id).is_quantised; };
  if (outcome.relative_error > kLargestError && std::ranges::none_of(outcome.wrong, is_quantised))
    return false;
  const Outcome truth = prober.on(*wider, Prober::Purpose::SecondOpinion).probe(culprit.cut);
  return !truth.fault && sides_with_target(truth, outcome);
}

BlameDecision assign_blame(const Case& culprit) {
  require_valid(culprit.prober, culprit.cut);
  const BackendInfo& target = culprit.prober.backend->info();
  if (target.unaccelerated)
    return converter_or_accelerator(culprit, target, *target.unaccelerated);
  if (!target.exporter.empty())
    return exporter_or_runtime(culprit, target);
  if (culprit.outcome.fault || is_definitive(culprit.prober))
    return {Blame::Target};

  const Prober& prober = culprit.prober;
  if (trust_in(prober, *prober.reference->backend()) == TrustLevel::Specification)
    return against_specification(culprit);

  // Optimisers often share a blind spot, such as an attribute that is newer than their importers.
  // So no number of them outweighs a back end that runs the op as written, on either side.
  const bool is_reference_plain = is_plain(prober, *prober.reference->backend());
  std::vector<std::shared_ptr<Backend>> for_target, for_reference;
  const auto lead = [&] { return std::ssize(for_target) - std::ssize(for_reference); };
  Oracles others(prober);
  bool was_asked = false, has_plain_support = false;
  while (lead() >= 0 && lead() < kMarginAgainstReference) {
    const std::optional<Prober> oracle = others.next();
    if (!oracle)
      break;
    const Outcome opinion = oracle->probe(culprit.cut);
    was_asked |= !opinion.fault;
    if (sides_with_reference(opinion, culprit.outcome))
      for_reference.push_back(oracle->backend);
    else if (opinion.has_wrong_results() && sides_with_target(opinion, culprit.outcome))
      for_target.push_back(oracle->backend);
    has_plain_support = !for_target.empty() && is_plain(prober, *for_target.front());
    if (has_plain_support &&
        trust_in(prober, *for_target.front()) < trust_in(prober, *prober.reference->backend()))
      return {Blame::Reference, for_target.front()};
  }
  if (lead() < 0 && !has_plain_support)
    return {Blame::Target, for_reference.front()};
  if (lead() > 0 && (!is_reference_plain || has_plain_support || is_plain(prober, *prober.backend)))
    return {Blame::Reference, for_target.front()};
  return {.note = was_asked ? "Other back ends did not settle who is right."
                            : "No third back end could run it, so the reference may be the one "
                              "that is wrong."};
}

std::optional<Case> as_case_against_reference(const Case& culprit,
                                              std::shared_ptr<Backend> oracle) {
  const Prober& old = culprit.prober;
  Prober turned(*old.context, old.model, old.reference->backend(),
                std::make_shared<Evaluator>(Runner(std::move(oracle), Runner::Role::Reference)));
  turned.purpose = Prober::Purpose::SecondOpinion;
  return confirm(turned, culprit.cut, 1);
}

} // namespace culpa
