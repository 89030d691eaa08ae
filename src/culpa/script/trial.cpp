#include "culpa/script/trial.h"

namespace culpa::script {
namespace {

void take_note(TrialResult& result, const Event& actual, const Event& expected, const Spec& spec) {
  result.seconds.push_back(actual.seconds);
  if (expected.type == Event::Type::End)
    return;
  ++(expected.type == Event::Type::Call ? result.counts.calls : result.counts.backward_passes);
  result.counts.graphs = std::max(result.counts.graphs, actual.graphs);
  result.is_random |= expected.is_random;
  result.target = {expected.backend, expected.version, spec.text()};
  result.rounding = std::max(result.rounding, default_tolerance(expected.precision).rtol);
}

/// 1 to 9, then 10, 20 and so on, then 100, 200 and so on.
bool is_worth_a_line(size_t count) {
  while (count >= 10 && count % 10 == 0)
    count /= 10;
  return count < 10;
}

/// A compiler may leave out a draw that nothing uses, and all later numbers then differ.
bool draws_otherwise(const Difference& difference, const Event& actual, const Event& expected) {
  const Finding& finding = difference.finding;
  return expected.is_random && finding.mismatch && finding.kind == Kind::WrongValue &&
         actual.random_states != expected.random_states;
}

} // namespace

void run_trial(const Trial& trial, Recording& reference, Context& context, TrialResult& result) {
  std::shared_ptr<const Event> previous;
  for (size_t position = 0; position <= trial.last && !result.difference; ++position) {
    const std::shared_ptr<const Event> expected = reference.event(position);
    if (expected->bytes > context.most_event_bytes()) {
      result.stopped =
          fmt::format("{} has {} MiB of values, which needs --max-recording {}M", expected->title(),
                      expected->bytes >> 20, (4 * expected->bytes >> 20) + 1);
      return;
    }
    if (previous && previous->type == Event::Type::Backward && expected->type == Event::Type::Call)
      result.first_call_of_step = expected->call;
    const bool is_end = expected->type == Event::Type::End, is_judged = position >= trial.first;
    result.position = position;
    result.expected = expected;
    if (is_end && position == 0)
      return; // Nothing is compiled, so there is nothing to compare.
    if (!result.run)
      result.run = std::make_unique<ScriptRun>(context, trial.plan);

    const double delay = position < trial.delays.size() ? trial.delays[position] : 0;
    const Event actual = result.run->advance({expected.get(), is_judged, delay}, previous.get());
    const size_t graphs_before = result.counts.graphs;
    take_note(result, actual, *expected, context.hunt.target);
    for (size_t graph = graphs_before; graph < result.counts.graphs; ++graph)
      context.count_compile();
    const NoiseServer server = [&]() -> ScriptRun& { return reference.run_at(position); };
    result.difference =
        is_judged ? judge_event(actual, *expected, server, context.hunt.tolerances, result.coverage)
                  : judge_course(actual, *expected);
    if (result.difference && draws_otherwise(*result.difference, actual, *expected)) {
      result.difference.reset();
      result.stopped = expected->title() + " draws other random numbers than in eager";
      return;
    }
    if (is_end && !result.difference) {
      result.printed = result.run->printed();
      result.rounding = std::max(result.rounding, result.coverage.sensitivity);
      return judge_printed(result, reference.printed());
    }
    if (trial.shows_progress && expected->type == Event::Type::Call && !result.difference &&
        is_worth_a_line(expected->call))
      context.progress.begin(fmt::format("No difference up to call {}", expected->call));
    previous = expected;
  }
}

TrialResult run_trial(const Trial& trial, Recording& reference, Context& context) {
  TrialResult result;
  run_trial(trial, reference, context, result);
  result.run.reset();
  return result;
}

void judge_printed(TrialResult& result, const PrintedText& expected) {
  constexpr size_t kLongestLine = 300;
  result.difference.reset();
  if (const auto line = expected.first_difference(result.printed, result.rounding))
    result.difference = {
        .finding = {.message = fmt::format("Line {} of what the script prints differs.\n"
                                           "eager:    {}\ncompiled: {}",
                                           line->line, shorten(line->expected, kLongestLine),
                                           shorten(line->actual, kLongestLine))},
        .printed = line};
}

} // namespace culpa::script
