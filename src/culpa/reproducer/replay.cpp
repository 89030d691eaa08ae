#include <algorithm>

#include <nlohmann/json.hpp>

#include "culpa/backend/runner.h"
#include "culpa/finding/json.h"
#include "culpa/finding/verdict.h"
#include "culpa/numerics/judge_results.h"
#include "culpa/numerics/precision.h"
#include "culpa/reproducer/records.h"
#include "culpa/reproducer/reproducer.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"
#include "culpa/tensor/gather.h"
#include "culpa/tensor/npy.h"

namespace culpa {
namespace {

const Tensor& member(const NamedTensors& archive, const std::string& name, std::string_view file) {
  const auto found = std::ranges::find(archive, name, &NamedTensor::name);
  if (found == archive.end())
    throw Error("{} lacks the array '{}', which culprit.json lists", file, name);
  return found->tensor;
}

/// The same elements, laid out with `strides`.
Tensor restride(const Tensor& tensor, const Strides& strides) {
  if (strides.size() != tensor.rank() ||
      std::ranges::any_of(strides, [](int64_t s) { return s < 0; }))
    return tensor;
  int64_t length = 1;
  for (size_t axis = 0; axis < tensor.rank(); ++axis)
    length += (tensor.shape()[axis] - 1) * strides[axis];
  Tensor laid_out(Tensor(tensor.dtype(), {length}).storage(), 0, tensor.dtype(), tensor.shape(),
                  strides);
  assign(laid_out, tensor);
  return laid_out;
}

/// An array, with what only its entry in culprit.json tells of it.
Tensor restore(const Json& entry, const NamedTensors& archive, std::string_view file) {
  const Tensor& tensor = member(archive, entry.at("name"), file);
  return (entry.contains("strides") ? restride(tensor, entry.at("strides")) : tensor)
      .with_nesting(entry.contains("nesting") ? entry.at("nesting").dump() : "");
}

std::vector<Tensor> read_arrays(const fs::path& file, const Json& entries) {
  const NamedTensors archive = read_npz(file);
  std::vector<Tensor> arrays;
  for (const Json& entry : entries)
    arrays.push_back(restore(entry, archive, file.filename().string()));
  return arrays;
}

/// What culprit.json and the files beside it hold.
class SavedReproducer {
public:
  SavedReproducer(const fs::path& folder, const Json& saved)
      : settings_(saved.at("experiment")),
        precision_(precision_named(saved.at("precision").get<std::string>())),
        program_{
            fs::absolute(folder / fs::path(settings_.at("model").get<std::string>()).filename())},
        noise_(read_npz(folder / "noise.npz")) {
    open_for_reading(program_.file);
    feeds_ = read_arrays(folder / "inputs.npz", settings_.at("inputs"));
    program_.examples = has_earlier_call()
                            ? read_arrays(folder / "earlier.npz", settings_.at("earlier_inputs"))
                            : feeds_;
    expected_ = read_arrays(folder / "expected.npz", settings_.at("outputs"));
    for (const Json& entry : settings_.at("inputs"))
      program_.inputs.push_back(entry.at("name"));
    for (const Json& entry : settings_.at("outputs"))
      program_.outputs.push_back(entry.at("name"));
  }

  /// Runs it as often as it says, or until it fails.
  void run(const std::shared_ptr<Backend>& target, Report& report) const {
    const Budget budget{settings_.at("compile_seconds"), settings_.at("run_seconds"),
                        settings_.at("memory_bytes")};
    while (report.compiles < settings_.at("attempts") && report.culprits.empty())
      attempt({target, Runner::Role::Target, budget}, report);
    report.has_enough_evidence = report.unchecked.size() < expected_.size();
  }

private:
  bool has_earlier_call() const { return settings_.contains("earlier_inputs"); }

  void attempt(const Runner& backend, Report& report) const {
    std::vector<Tensor> feeds = feeds_;
    if (backend.info().judges)
      feeds.insert(feeds.end(), expected_.begin(), expected_.end());
    ++report.compiles;
    size_t call = 1;
    try {
      const std::unique_ptr<Executable> executable = backend.compile(program_, {});
      size_t last = settings_.at("calls");
      if (has_earlier_call() && !backend.info().judges) {
        executable->run(program_.examples);
        ++call;
        ++last;
      }
      for (; call <= last && report.culprits.empty(); ++call) {
        const Results results = executable->run(feeds);
        report.unchecked.clear();
        if (!backend.info().judges)
          judge_outputs(results, backend.info(), call, report);
      }
    } catch (const Fault& fault) {
      if (fault.cause != Fault::Cause::Skipped)
        report.culprits = {
            {.kind = kind_of(fault, report.node_count), .message = fault.message, .call = call}};
      else
        report.unchecked.assign(expected_.size(), {"", fault.message});
    }
  }

  /// Throws `Fault`.
  void judge_outputs(const Results& results, const BackendInfo& info, size_t call,
                     Report& report) const {
    if (results.size() != expected_.size())
      throw Fault(Fault::Phase::Run, Fault::Cause::Exception,
                  fmt::format("it returned {} for {}", counted(results.size(), "result"),
                              counted(expected_.size(), "output")));
    for (size_t k = 0; k < results.size() && report.culprits.empty(); ++k) {
      const std::string& name = program_.outputs[k];
      if (!results[k] || !settings_.at("outputs").at(k).contains("limits")) {
        report.unchecked.push_back({name, "it cannot be compared"});
        continue;
      }
      const ErrorBound saved = bound(k, info);
      const Assessment assessment = judge_result(
          {.actual = &*results[k], .expected = &expected_[k], .saved_bound = &saved}, {});
      const Judgement& judgement = assessment.judgement;
      if (judgement.grade == Grade::Unchecked)
        report.unchecked.push_back({name, assessment.reason});
      if (judgement.grade == Grade::Fail)
        report.culprits = {{.kind = kind_of(judgement.flaw),
                            .mismatch = record(name, *results[k], expected_[k], judgement),
                            .call = call}};
    }
  }

  ErrorBound bound(size_t k, const BackendInfo& info) const {
    const Tensor& expected = expected_[k];
    const Json& saved = settings_.at("outputs").at(k).at("limits");
    const Score failing{decode_number(saved.at("rms")), decode_number(saved.at("worst"))};
    const Tensor& noise = member(noise_, program_.outputs[k], "noise.npz");
    if (noise.size() != real_count(expected))
      throw Error("noise.npz does not fit expected.npz at '{}'", program_.outputs[k]);
    // Folders of the first release lack the last two limits.
    const auto limit = [&](const char* key) {
      return saved.contains(key) ? decode_number(saved.at(key)) : kInfinity;
    };
    const int64_t strays = saved.at("strays");
    ErrorBound bound = ErrorBound::from_noise(
        noise, {failing, failing, strays, limit("largest_stray"), limit("factor")});
    if (!info.precision || !is_continuous(expected.dtype()))
      return bound;
    const DType measured_in = coarser(precision_, expected.dtype());
    return bound.rescaled(measured_in, coarser(measured_in, *info.precision));
  }

  const Json& settings_;
  DType precision_;
  Program program_;
  NamedTensors noise_;
  std::vector<Tensor> feeds_;
  std::vector<Tensor> expected_;
};

Report replay_saved(const fs::path& folder, const Json& saved, const std::optional<Spec>& target,
                    Backends& backends) {
  require_known_format(saved, folder);
  const Clock::time_point start = Clock::now();
  const SavedReproducer reproducer(folder, saved);
  const std::shared_ptr<Backend> backend =
      backends.open(target.value_or(Spec::parse(saved.at("target").at("spec").get<std::string>())
                                        .with(saved.at("experiment").at("options"))),
                    saved.at("model_format"));
  const Json &reference = saved.at("reference"), &culprit = saved.at("culprit");

  Report report{.model = folder.string(),
                .node_count = culprit.at("details").size(),
                .target = record(backend->info()),
                .reference = {reference.at("name"), reference.at("version"), reference.at("spec")}};
  reproducer.run(backend, report);
  for (Finding& finding : report.culprits) {
    finding.blame = culprit.at("blame") == name_of(Blame::Unclear) ? Blame::Unclear : Blame::Target;
    finding.command = fmt::format("culpa replay {}{}", shell_word(fs::absolute(folder).string()),
                                  target ? " --target " + shell_word(report.target.spec) : "");
    finding.within = culprit.at("within");
    finding.unit = culprit.value("unit", finding.unit);
    for (const Json& node : culprit.at("details"))
      finding.nodes.push_back(decode_node(node));
  }
  report.verdict = verdict_of(report);
  report.notes = backend->notes();
  report.total_compiles = report.compiles;
  report.seconds = seconds_since(start);
  return report;
}

} // namespace

void require_known_format(const Json& saved, const fs::path& folder) {
  if (saved.at("format") != kCulpritFormat)
    throw Error("{} is in format {}; this culpa reads format {}", folder.string(),
                dump(saved.at("format")), kCulpritFormat);
}

Report replay(const fs::path& folder, const std::optional<Spec>& target, Backends& backends) {
  const fs::path path = folder / "culprit.json";
  if (std::error_code ignored; !fs::exists(path, ignored))
    throw Error("{} holds no culprit.json; expected a culprit's folder, such as found/culprit-1",
                folder.string());
  try {
    return replay_saved(folder, Json::parse(read_file(path)), target, backends);
  } catch (const Json::exception& error) {
    throw Error("{} is damaged: {}", path.string(), error.what());
  }
}

} // namespace culpa
