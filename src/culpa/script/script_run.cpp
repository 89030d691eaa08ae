#include "culpa/script/script_run.h"

#include <cstdlib>
#include <random>

#include <nlohmann/json.hpp>

#include "culpa/backend/transfer.h"
#include "culpa/reproducer/records.h"

namespace culpa::script {
namespace {

using nlohmann::json;

/// Compiling a real model takes minutes, and a false accusation is worse than a wait.
constexpr double kCompileSeconds = 1800;
constexpr double kMostSlowdown = 20;

json encode_plan(const ScriptPlan& plan, const Context& context, const fs::path& printed) {
  const char* temporary_folder = std::getenv("TMPDIR");
  std::random_device entropy;
  return {
      {"command", plan.command},
      {"directory", plan.directory.string()},
      {"printed", printed.string()},
      {"temporary_folder", temporary_folder ? temporary_folder : ""},
      {"is_reference", plan.is_reference},
      {"most_calls", context.options.most_calls},
      {"compiled_calls", plan.compiled_calls ? json(*plan.compiled_calls) : json()},
      {"stage", plan.stage},
      {"switches", plan.switches},
      {"cache_tag", plan.has_own_caches ? fmt::format("culpa-{}-{}", entropy(), entropy()) : ""},
      {"capture_from", plan.capture_from}};
}

std::optional<std::vector<Tensor>> all_of(const Results& results) {
  std::vector<Tensor> tensors;
  for (const std::optional<Tensor>& result : results) {
    if (!result)
      return std::nullopt;
    tensors.push_back(*result);
  }
  return tensors;
}

} // namespace

double allowed_seconds(const Event& expected, const HuntOptions& options) {
  return options.timeout > 0 ? options.timeout : kCompileSeconds + kMostSlowdown * expected.seconds;
}

ScriptRun::ScriptRun(Context& context, const ScriptPlan& plan)
    : context_(context), printed_(temporary({context.workers.new_path(".printed")})),
      channel_(context.workers.open_script(context.hunt.target)) {
  ++context.runs;
  try {
    ask({{"do", "resume"}, {"plan", encode_plan(plan, context, printed_.file)}});
  } catch (const Fault& fault) {
    throw Error("cannot start {} in {}: {}", plan.command.front(), plan.directory.string(),
                fault.message);
  }
}

json ScriptRun::ask(const json& request) {
  if (!channel_)
    throw Fault(Fault::Phase::Run, Fault::Cause::Crash, "the script's process has ended");
  try {
    return channel_->ask(request, Fault::Phase::Run);
  } catch (const Fault& fault) {
    if (fault.cause != Fault::Cause::Exception)
      channel_.reset();
    throw;
  }
}

Event ScriptRun::advance(const Expectation& expectation, const Event* adopted) {
  json request = {{"do", "resume"}, {"delay", expectation.delay}};
  const Program spill = temporary({context_.workers.new_path(".adopted")});
  if (adopted) {
    Strings labels;
    std::vector<Tensor> values;
    for (size_t k = 0; k < adopted->values.size(); ++k)
      if (const std::optional<Tensor>& value = adopted->values[k]) {
        labels.push_back(adopted->labels[k]);
        values.push_back(*value);
      }
    request["adopt"] = {{"labels", labels},
                        {"values", place_tensors(values, spill.file)},
                        {"random_states", adopted->random_states}};
  }
  return observe(std::move(request), expectation);
}

Event ScriptRun::observe(json request, const Expectation& expectation) {
  const fs::path file = context_.workers.new_path(".values");
  request.update({{"into", expectation.wants_values ? file.string() : ""},
                  {"most_bytes", expectation.event ? SIZE_MAX : context_.most_event_bytes()}});
  Budget budget;
  if (const Event* expected = expectation.event) {
    request.update({{"labels", expected->labels}, {"is_random", expected->is_random}});
    budget = {.run_seconds = allowed_seconds(*expected, context_.hunt) + expectation.delay,
              .memory_bytes = memory_limit(context_.hunt.max_memory)};
  }
  if (channel_)
    channel_->set_budget(budget);

  const Clock::time_point start = Clock::now();
  Event event;
  try {
    event = decode_event(ask(request), file);
  } catch (const Fault& fault) {
    event = {.type = Event::Type::End,
             .failure = Call::Failure{kind_of(fault, 0), fault.message},
             .has_died = true};
  }
  event.seconds = seconds_since(start);
  return event;
}

void ScriptRun::intercept(const ChooseAnswer& choose, const std::function<void()>& run) {
  if (local_intercept_)
    return local_intercept_(choose, run);
  choose_ = &choose;
  run();
  choose_ = nullptr;
}

std::optional<std::vector<Tensor>> ScriptRun::rerun(const Strings& labels, RerunPlan plan,
                                                    bool is_wide) {
  const fs::path file = context_.workers.new_path(".rerun");
  try {
    json reply = ask({{"do", "rerun"},
                      {"labels", labels},
                      {"plan", json::parse(describe(plan))},
                      {"is_wide", is_wide},
                      {"intercepts", choose_ != nullptr},
                      {"into", file.string()}});
    while (choose_ && reply.contains("latitude")) {
      const std::optional<std::vector<Tensor>> tensors =
          all_of(map_results(reply.at("values"), reply.at("file").get<std::string>()));
      std::vector<Tensor> answer;
      if (tensors) {
        const json& latitude = reply.at("latitude");
        const auto first_result = tensors->begin() + reply.at("operands").get<ptrdiff_t>();
        answer = (*choose_)({latitude_named(latitude.at(0), latitude.at(1)),
                             {tensors->begin(), first_result},
                             {first_result, tensors->end()}});
      }
      const Program spill = temporary({context_.workers.new_path(".answer")});
      reply = ask({{"do", "resume"}, {"answer", place_tensors(answer, spill.file)}});
    }
    return all_of(map_results(reply.at("values"), file));
  } catch (const Fault&) {
    return std::nullopt;
  }
}

std::string ScriptRun::printed() const { return read_file(printed_.file); }

} // namespace culpa::script
