#include "culpa/finding/known.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/support/error.h"

namespace culpa {
namespace {

/// The error of a known bug varies with the inputs and the machine.
constexpr double kMostGrowth = 2;

/// The version is left out, since a bug stays known through an upgrade that does not fix it.
std::string key_of(const Json& finding) {
  return dump({finding.at("kind"), finding.at("nodes"), finding.at("ops"), finding.at("within"),
               finding.value("model", Json())});
}

std::string first_line(const std::string& text) { return split(text, '\n').front(); }

} // namespace

KnownFindings::KnownFindings(const fs::path& report) {
  try {
    const Json json = Json::parse(read_file(report));
    if (json.at("format").get<int>() > Report::kFormat)
      throw Error("--baseline {} is of a later culpa; expected format {}", report.string(),
                  Report::kFormat);
    for (const Json& list : {json.at("culprits"), json.value("known", Json::array())})
      for (const Json& finding : list)
        keys_.insert(key_of(finding));
    for (const Json& model : json.value("models", Json::array()))
      if (model.at("verdict") == "fail" && !model.at("healed").get<bool>())
        unhealed_models_.insert(dump(model.at("name")));
    if (json.at("healed").get<bool>())
      return;
    if (const Json& mismatch = json.at("mismatch"); !mismatch.is_null())
      unexplained_ = {mismatch.at("value"), decode_number(mismatch.at("relative_rms_error"))};
    else if (!json.at("failure").is_null())
      unexplained_ = {first_line(json.at("failure"))};
  } catch (const Json::exception& error) {
    throw Error("--baseline {} is not a report of culpa's: {}; expected a report.json",
                report.string(), shorten(error.what(), 200));
  }
}

bool KnownFindings::covers(const Failure& failure) const {
  return unexplained_ && unexplained_->where == failure.where &&
         failure.error <= kMostGrowth * unexplained_->error;
}

Verdict KnownFindings::verdict_on_models(const Report& report) const {
  Verdict verdict = report.stopped.empty() ? Verdict::Pass : Verdict::Inconclusive;
  for (const ModelRecord& model : report.models) {
    if (model.verdict == Verdict::Fail && !model.healed &&
        !unhealed_models_.contains(dump(model.name)))
      return Verdict::Fail;
    if (model.verdict.value_or(Verdict::Inconclusive) == Verdict::Inconclusive)
      verdict = Verdict::Inconclusive;
  }
  return verdict;
}

void KnownFindings::apply(Report& report) const {
  std::set<std::string> gone = keys_;
  for (Finding& culprit : std::exchange(report.culprits, {})) {
    const std::string key = key_of(encode(culprit));
    gone.erase(key);
    (keys_.contains(key) ? report.known : report.culprits).push_back(std::move(culprit));
  }
  if (!gone.empty() && report.stopped.empty())
    report.notes.push_back(
        fmt::format("{} of the baseline did not show this time.", counted(gone.size(), "culprit")));
  if (report.verdict != Verdict::Fail || !report.culprits.empty())
    return;

  if (!report.models.empty()) {
    report.verdict = verdict_on_models(report);
    return;
  }
  if (!report.healed && (report.mismatch || !report.failure.empty())) {
    const Failure failure =
        report.mismatch ? Failure{report.mismatch->value, report.mismatch->relative_rms_error}
                        : Failure{first_line(report.failure)};
    if (!covers(failure)) {
      report.notes.emplace_back("The whole model fails in a way that the baseline does not have.");
      return;
    }
    report.unchecked.push_back({"", "the whole model fails as in the baseline, which can hide a "
                                    "new fault"});
  } else if (report.known.empty()) {
    return;
  }
  const bool is_whole = report.stopped.empty() && (!report.diff || report.diff->missing.empty());
  report.verdict = is_whole ? Verdict::Pass : Verdict::Inconclusive;
}

} // namespace culpa
