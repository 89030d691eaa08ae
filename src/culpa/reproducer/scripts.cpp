#include "culpa/reproducer/scripts.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include <nlohmann/json.hpp>

#include "culpa/finding/wording.h"
#include "culpa/numerics/plain_tolerance.h"
#include "culpa/reproducer/issue.h"
#include "culpa/reproducer/records.h"
#include "culpa/support/cancellation.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

constexpr int kFixed = 0, kBug = 1;

struct Draft {
  std::string text;
  /// Whether it imports backend.py, and whether it reads any file of the folder.
  bool needs_backend = false;
  bool needs_files = true;
};

Json encode_comparison(const ScriptRequest& request, const Mismatch& mismatch) {
  Json comparison = {{"output", mismatch.value},
                     {"is_of_types", mismatch.expected_type != mismatch.actual_type},
                     {"whole", nullptr},
                     {"element", nullptr},
                     {"factor", nullptr}};
  if (!request.expected || !request.bound || mismatch.worst.empty())
    return comparison;
  const std::vector<int64_t>& index = mismatch.worst.front().index;
  const Strides strides = contiguous_strides(request.expected->shape());
  const int64_t position =
      std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  const PlainTolerance plain =
      plain_tolerance(*request.expected, *request.bound, position, mismatch.worst_score);
  if (plain.whole)
    comparison["whole"] = {plain.whole->rtol, plain.whole->atol};
  if (plain.element)
    comparison["element"] = Json::array({Json(index), *plain.element});
  if (plain.factor && mismatch.common_factor)
    comparison["factor"] = *plain.factor;
  return comparison;
}

bool is_exception(Kind kind) {
  return kind == Kind::CompileError || kind == Kind::Unsupported || kind == Kind::Crash;
}

/// Whether `output` has most of the words of `message`. Paths and numbers differ between runs.
bool repeats(std::string_view output, const std::string& message) {
  constexpr size_t kShortestWord = 4;
  std::string letters = gist_of(message);
  std::ranges::replace_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  Strings words = split(letters, ' ');
  std::erase_if(words, [](const std::string& word) { return word.size() < kShortestWord; });
  const auto is_said = [&](const std::string& word) { return contains(output, word); };
  return 2 * std::ranges::count_if(words, is_said) >= std::ssize(words);
}

class ScriptWriter {
public:
  ScriptWriter(const ScriptRequest& request, const Finding& finding, const fs::path& folder)
      : request_(request), finding_(finding), folder_(folder), kept_{request.harness} {}

  /// Throws `Cancelled`.
  void choose(Backends& backends) {
    for (const Draft& draft : drafts(backends))
      if (const Reproduction run = try_draft(draft, backends); run.fails.has_value()) {
        keep(draft, run);
        break; // The other drafts make the same calls.
      }
    if (result_.fails == true || request_.harness.empty())
      return;
    const Draft harness{request_.harness};
    const Reproduction run = try_draft(harness, backends);
    if (run.fails == true || !result_.fails.has_value())
      keep(harness, run);
  }

  void stop(std::string reason) { result_.obstacle = std::move(reason); }

  Reproduction finish() {
    result_.is_harness = kept_.text == request_.harness;
    put_in_place(kept_);
    const bool shows_other = result_.is_harness && !request_.shown_for_harness.empty();
    write_file(
        folder_ / "issue.md",
        issue_text(finding_, {.target = culpa::record(request_.target),
                              .reference = request_.reference,
                              .versions = versions_,
                              .steps = shows_other ? request_.steps_for_harness : steps(),
                              .script = shows_other ? request_.shown_for_harness : kept_.text}));
    return result_;
  }

private:
  std::vector<Draft> drafts(Backends& backends) {
    std::vector<Draft> all;
    try {
      const Json reply = Json::parse(
          backends.draft_scripts(request_.target.spec, plan_script(request_, finding_, folder_)));
      versions_ = reply.at("versions");
      for (const Json& draft : reply.at("drafts"))
        all.push_back({draft.at("text"), draft.at("needs_backend"), draft.at("needs_files")});
    } catch (const Error& error) {
      result_.obstacle = error.what();
    }
    return all;
  }

  void keep(const Draft& draft, const Reproduction& run) {
    kept_ = draft;
    result_ = run;
  }

  void put_in_place(const Draft& draft) const {
    write_file(folder_ / "repro.py", draft.text);
    if (draft.needs_backend)
      write_file(folder_ / "backend.py", request_.target.source);
    else
      fs::remove(folder_ / "backend.py");
  }

  Reproduction try_draft(const Draft& draft, Backends& backends) const {
    const Scratch empty;
    const fs::path script = (draft.needs_files ? folder_ : empty.folder()) / "repro.py";
    put_in_place(draft);
    write_file(script, draft.text);
    try {
      const auto [code, output] =
          backends.run_script(request_.target.spec, script, request_.seconds);
      // Where the bug is an exception, any other would end a plain script with 1 too.
      const bool shows_exception =
          is_exception(finding_.kind) && !request_.ends_process && draft.text != request_.harness;
      if (code == kFixed ||
          (code == kBug && (!shows_exception || repeats(output, finding_.message))))
        return {code == kBug};
      const std::string_view text = trim(output);
      return {.obstacle = shorten(text.substr(text.rfind('\n') + 1), 200)};
    } catch (const Error& error) {
      return {.obstacle = error.what()};
    }
  }

  std::string steps() const {
    return fmt::format(
        "{} It exits with 1 while the bug is there.{}",
        kept_.needs_files ? "Put the attached files beside this script, and run it."
                          : "Run this script.",
        result_.fails == false ? " It did **not** show the bug when it was first run." : "");
  }

  const ScriptRequest& request_;
  const Finding& finding_;
  const fs::path& folder_;
  Draft kept_;
  Reproduction result_;
  Strings versions_;
};

} // namespace

std::string plan_script(const ScriptRequest& request, const Finding& finding,
                        const fs::path& folder) {
  const BackendInfo& target = request.target;
  Json generators = Json::array();
  for (const auto& [seed, low, high] : request.generators)
    generators.push_back({seed, low, high});
  // Eager with any option but its device does not compute what a plain call does.
  Spec reference = request.reference.name == "eager" ? Spec::parse(request.reference.spec) : Spec();
  reference.options.erase("device");
  return dump(
      {{"folder", fs::absolute(folder).string()},
       {"title", printable(title_of(finding, culpa::record(target))) + '.'},
       {"format", request.format},
       {"experiment", request.experiment},
       {"kind", name_of(finding.kind)},
       {"message", finding.message},
       {"call", finding.call},
       {"is_flaky", finding.flaky.has_value()},
       {"ends_process", request.ends_process},
       {"comparison", finding.mismatch ? encode_comparison(request, *finding.mismatch) : Json()},
       {"plain_calls", Json::parse(target.plain_calls)},
       {"packages", target.packages},
       {"is_external", target.is_external},
       {"is_reference_eager", reference.name == "eager" && reference.options.empty()},
       {"prefers_files", request.prefers_files},
       {"generators", generators}});
}

Reproduction write_script(const ScriptRequest& request, const Finding& finding,
                          const fs::path& folder, Backends* backends) {
  ScriptWriter writer(request, finding, folder);
  try {
    if (backends)
      writer.choose(*backends);
  } catch (const Cancelled& cancelled) {
    writer.stop(cancelled.what());
  }
  return writer.finish();
}

void record(const Reproduction& reproduction, Finding& finding) {
  finding.reproduces = reproduction.fails;
  if (reproduction.fails == false)
    finding.notes.emplace_back(kDidNotReproduce);
  else if (!reproduction.fails.has_value() && !reproduction.obstacle.empty())
    finding.notes.push_back(
        fmt::format("The reproducer could not be tried: {}", reproduction.obstacle));
}

} // namespace culpa
