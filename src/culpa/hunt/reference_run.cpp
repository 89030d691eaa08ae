#include "culpa/hunt/reference_run.h"

#include <algorithm>

#include "culpa/finding/wording.h"
#include "culpa/hunt/inputs.h"
#include "culpa/hunt/records.h"
#include "culpa/hunt/review.h"
#include "culpa/numerics/judge.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

bool has_finite_outputs(const Graph& graph, const Values& values) {
  return std::ranges::none_of(graph.outputs(), [&](ValueId id) {
    return values.find(id) && has(values.at(id), NonFinite::Either);
  });
}

std::string describe(const Sample& sample) {
  Strings inputs;
  for (const auto& [name, tensor] : sample)
    inputs.push_back(fmt::format("'{}' {}", name, culpa::describe(tensor)));
  return list_in_words(inputs);
}

bool have_same_shapes(const Sample& a, const Sample& b) {
  return std::ranges::equal(a, b, same_type, &NamedTensor::tensor, &NamedTensor::tensor);
}

bool compiles(const Model& model, Evaluator& reference, const Sample& sample) {
  const Cut whole = untouched(model.graph(), std::make_shared<Values>(edge_of(model, sample)));
  try {
    return reference.compile(model, {&whole, 1}) != nullptr;
  } catch (const Fault&) {
    return false;
  }
}

/// Takes the first guess whose outputs are finite and defined, else the first that is valid.
/// Throws `Fault`.
void make_inputs(const Model& model, const InputOptions& options, ReferenceRun& run) {
  const Graph& graph = model.graph();
  std::optional<Guess> chosen;
  std::optional<Fault> first_fault;
  std::vector<Sample> tried;
  for (const Guess& guess : input_guesses(graph)) {
    const Sample sample = make_sample(graph, options, guess, 0);
    const auto is_repeated = [&](const Sample& earlier) {
      return std::ranges::equal(earlier, sample, same_bytes, &NamedTensor::tensor,
                                &NamedTensor::tensor);
    };
    if (chosen && !have_same_shapes(sample, tried.back()))
      break;
    if (std::ranges::any_of(tried, is_repeated))
      continue;
    tried.push_back(sample);
    try {
      const SharedValues values = capture_valid(model, *run.reference, sample);
      const bool is_sound =
          has_finite_outputs(graph, *values) && !model.may_be_undefined(*values, graph.all_nodes());
      if (!chosen || is_sound) {
        chosen = guess;
        run.first = values;
      }
      if (is_sound)
        break;
    } catch (const Fault& fault) {
      if (first_fault && fault.cause == Fault::Cause::Timeout)
        break;
      if (first_fault)
        continue;
      // The reference is given fixed sizes, so it may refuse them while it compiles.
      if (fault.phase == Fault::Phase::Compile &&
          !(graph.has_dynamic_inputs() && compiles(model, *run.reference, sample)))
        throw;
      first_fault.emplace(Fault::Phase::Run, fault.cause,
                          fmt::format("{}\nThe first inputs that were tried are {}.", fault.message,
                                      describe(sample)),
                          fault.is_unsupported);
    }
  }
  if (!chosen)
    throw Fault(*first_fault);
  for (size_t iteration = 0; iteration < options.iterations; ++iteration)
    run.samples.push_back(make_sample(model.graph(), options, *chosen, iteration));
  if (!run.samples.front().empty())
    run.notes.push_back(fmt::format("Inputs were made from seed {}: {}.", options.seed,
                                    describe(run.samples.front())));
}

/// Throws `Fault`, or `Error` if the back end is not there.
ReferenceRun run_on(const HuntContext& context, const Model& model, const Spec& spec,
                    const std::vector<Sample>& samples) {
  ReferenceRun run{std::make_shared<Evaluator>(
                       Runner(context.backends.open(spec, model.format()), Runner::Role::Reference),
                       context.options.max_memory),
                   samples};
  if (run.reference->backend()->info().judges)
    throw Error("a check cannot be the reference; expected a back end that gives values");
  if (samples.empty())
    make_inputs(model, context.options.inputs, run);
  else
    run.first = capture_valid(model, *run.reference, samples.front());
  return run;
}

} // namespace

SharedValues capture_valid(const Model& model, Evaluator& reference, const Sample& sample) {
  SharedValues values = reference.capture(model, sample);
  if (const std::optional<std::string> reason = model.why_invalid(*values))
    throw Fault(Fault::Phase::Run, Fault::Cause::Exception, "the inputs are not valid: " + *reason);
  return values;
}

ReferenceRun run_reference(const HuntContext& context, const Model& model,
                           const std::vector<Sample>& samples) {
  // Options that do not fit are the user's mistake, and no reason to try another reference.
  if (samples.empty())
    make_sample(model.graph(), context.options.inputs, input_guesses(model.graph()).front(), 0);
  std::vector<Oracle> candidates = context.backends.oracles(model.format());
  if (context.options.reference)
    candidates = {{*context.options.reference}};
  else
    candidates.front().spec =
        context.backends.default_reference(context.options.target, model.format());

  std::string first_failure;
  bool were_inputs_refused = false;
  for (const Oracle& candidate : candidates) {
    // Nothing is learnt from a back end that agrees with itself.
    if (!first_failure.empty() && candidate.spec.name == context.options.target.name)
      continue;
    // Optimisers do not check their inputs, so that one accepts them does not make them valid.
    // Nor does any back end vouch for a guess that another has refused.
    if (were_inputs_refused && (samples.empty() || candidate.trust == TrustLevel::Optimising))
      continue;
    std::string failure;
    try {
      ReferenceRun run = run_on(context, model, candidate.spec, samples);
      if (!first_failure.empty())
        run.notes.push_back(fmt::format("{} stood in as the reference, since {}",
                                        label(record(run.reference->backend()->info())),
                                        shorten(first_failure, 400)));
      return run;
    } catch (const Fault& fault) {
      if (first_failure.empty())
        require_valid(context, model);
      failure = fmt::format("the reference, {}, cannot run the model{}: {}", candidate.spec.text(),
                            samples.empty() ? " on made-up inputs" : "", fault.message);
      were_inputs_refused |= fault.phase == Fault::Phase::Run &&
                             fault.cause == Fault::Cause::Exception && !fault.is_unsupported;
    } catch (const Error& error) {
      failure = error.what();
    }
    if (first_failure.empty())
      first_failure = failure;
  }
  if (!were_inputs_refused)
    throw Error("{}", first_failure);
  throw Error("{}\n{}, or name another back end with --reference.", first_failure,
              samples.empty() ? "Give inputs with --inputs, or their sizes with --input-shapes"
                              : "Check the inputs");
}

} // namespace culpa
