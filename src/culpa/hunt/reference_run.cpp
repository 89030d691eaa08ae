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

/// Takes the first guess that gives finite outputs, else the first that runs. Throws `Fault`.
void make_inputs(const Model& model, const InputOptions& options, ReferenceRun& run) {
  std::optional<Guess> chosen;
  std::optional<Fault> first_fault;
  for (const Guess guess : input_guesses()) {
    if (chosen && guess.length != chosen->length)
      continue;
    try {
      const SharedValues values =
          run.reference->capture(model, make_sample(model.graph(), options, guess, 0));
      const bool is_finite = has_finite_outputs(model.graph(), *values);
      if (!chosen || is_finite) {
        chosen = guess;
        run.first = values;
      }
      if (is_finite)
        break;
    } catch (const Fault& fault) {
      first_fault = first_fault.value_or(fault);
      if (fault.phase == Fault::Phase::Compile && !model.graph().has_dynamic_inputs())
        break;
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
    run.first = run.reference->capture(model, samples.front());
  return run;
}

} // namespace

ReferenceRun run_reference(const HuntContext& context, const Model& model,
                           const std::vector<Sample>& samples) {
  // Options that do not fit are the user's mistake, and no reason to try another reference.
  if (samples.empty())
    make_sample(model.graph(), context.options.inputs, input_guesses().front(), 0);
  std::vector<Oracle> candidates = context.backends.oracles(model.format());
  if (context.options.reference)
    candidates = {{*context.options.reference}};

  std::string first_failure;
  bool were_inputs_refused = false;
  for (const Oracle& candidate : candidates) {
    // Nothing is learnt from a back end that agrees with itself.
    if (!first_failure.empty() && candidate.spec.name == context.options.target.name)
      continue;
    // Optimisers do not check their inputs, so that one accepts them does not make them valid.
    if (were_inputs_refused && candidate.trust == TrustLevel::Optimising)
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
      were_inputs_refused |=
          fault.phase == Fault::Phase::Run && fault.cause == Fault::Cause::Exception;
    } catch (const Error& error) {
      failure = error.what();
    }
    if (first_failure.empty())
      first_failure = failure;
  }
  throw Error("{}{}", first_failure,
              were_inputs_refused ? "\nCheck the inputs, or name another back end with --reference."
                                  : "");
}

} // namespace culpa
