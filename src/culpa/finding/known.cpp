#include "culpa/finding/known.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/finding/verdict.h"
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
    for (const Json& list : {json.at("culprits"), json.value("known", Json::array()),
                             json.value("downstream", Json::array())})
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

bool KnownFindings::has_failure_of(const Report& report) const {
  const Failure failure = report.mismatch
                              ? Failure{report.mismatch->value, report.mismatch->relative_rms_error}
                              : Failure{first_line(report.failure)};
  return unexplained_ && unexplained_->where == failure.where &&
         failure.error <= kMostGrowth * unexplained_->error;
}

/// The culprits of a model that is not healed may not be all that is wrong with it. So its failure
/// counts as unexplained, unless the baseline has that too.
void KnownFindings::review_whole_failures(Report& report) const {
  if (!report.models.empty()) {
    report.has_unexplained_failure = std::ranges::any_of(report.models, [&](const auto& model) {
      return model.verdict == Verdict::Fail && !model.healed &&
             !unhealed_models_.contains(dump(model.name));
    });
  } else if (!report.healed && (report.mismatch || !report.failure.empty())) {
    report.has_unexplained_failure = !has_failure_of(report);
    if (report.has_unexplained_failure)
      report.notes.emplace_back("The whole model fails in a way that the baseline does not have.");
    else
      report.unchecked.push_back(
          {"", "the whole model fails as in the baseline, which can hide a new fault"});
  }
}

void KnownFindings::apply(Report& report) const {
  std::set<std::string> gone = keys_;
  for (Finding& culprit : std::exchange(report.culprits, {})) {
    const std::string key = key_of(encode(culprit));
    gone.erase(key);
    (keys_.contains(key) ? report.known : report.culprits).push_back(std::move(culprit));
  }
  if (report.diff) {
    // A known difference explains only those after it that the baseline has too.
    const bool is_explained = !report.culprits.empty();
    std::erase_if(report.diff->downstream, [&](const Finding& finding) {
      const std::string key = key_of(encode(finding));
      gone.erase(key);
      if (!is_explained && !keys_.contains(key))
        report.culprits.push_back(finding);
      return !is_explained && !keys_.contains(key);
    });
  }
  if (!gone.empty() && report.stopped.empty())
    report.notes.push_back(
        fmt::format("{} of the baseline did not show this time.", counted(gone.size(), "culprit")));
  if (report.verdict != Verdict::Fail || !report.culprits.empty())
    return;
  review_whole_failures(report);
  report.verdict = verdict_of(report);
}

} // namespace culpa
