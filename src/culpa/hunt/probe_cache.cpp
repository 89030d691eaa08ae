#include "culpa/hunt/probe_cache.h"

#include <nlohmann/json.hpp>

#include "culpa/finding/json.h"
#include "culpa/support/error.h"
#include "culpa/support/hash.h"

namespace culpa {
namespace {

/// Each line of a file is a checksum of the rest, a key, and a JSON list of outcomes.
constexpr std::string_view kFormatFolder = "probes-1";
constexpr size_t kHashLength = 32;

Json encode(const Outcome& outcome) {
  Json entry = {{"grade", outcome.grade},
                {"reason", outcome.reason},
                {"call", outcome.call},
                {"flaw", outcome.flaw},
                {"rms", encode_number(outcome.score.rms)},
                {"worst", encode_number(outcome.score.worst)},
                {"severity", encode_number(outcome.severity)},
                {"relative_error", encode_number(outcome.relative_error)},
                {"sensitivity", outcome.sensitivity},
                {"clearly_right", outcome.is_clearly_right},
                {"wrong", outcome.wrong}};
  if (outcome.fault)
    entry["fault"] = {outcome.fault->phase, outcome.fault->cause, outcome.fault->message,
                      outcome.fault->is_unsupported};
  return entry;
}

Outcome decode(const Json& entry) {
  Outcome outcome{.grade = entry.at("grade"),
                  .reason = entry.at("reason"),
                  .call = entry.at("call"),
                  .flaw = entry.at("flaw"),
                  .score = {decode_number(entry.at("rms")), decode_number(entry.at("worst"))},
                  .severity = decode_number(entry.at("severity")),
                  .relative_error = decode_number(entry.at("relative_error")),
                  .sensitivity = entry.value("sensitivity", 0.0),
                  .is_clearly_right = entry.at("clearly_right"),
                  .wrong = entry.at("wrong")};
  if (const auto fault = entry.find("fault"); fault != entry.end())
    outcome.fault.emplace(fault->at(0), fault->at(1), fault->at(2)).is_unsupported =
        fault->size() > 3 && fault->at(3) == true;
  return outcome;
}

} // namespace

ProbeCache::ProbeCache(const fs::path& folder, const std::string& context)
    : path_(folder / kFormatFolder / context) {
  std::string text;
  try {
    text = read_file(path_);
  } catch (const Error&) {
    return;
  }
  for (const std::string_view line : split(text, '\n'))
    if (line.size() > 2 * kHashLength &&
        line.starts_with(Hash().add(line.substr(kHashLength)).hex()))
      entries_[std::string(line.substr(kHashLength, kHashLength))] = line.substr(2 * kHashLength);
}

std::optional<std::vector<Outcome>> ProbeCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end())
    return std::nullopt;
  std::vector<Outcome> outcomes;
  for (const Json& entry : Json::parse(found->second))
    outcomes.push_back(decode(entry));
  return outcomes;
}

void ProbeCache::store(const std::string& key, const std::vector<Outcome>& outcomes) {
  Json list = Json::array();
  for (const Outcome& outcome : outcomes)
    list.push_back(encode(outcome));
  const std::scoped_lock lock(mutex_);
  const std::string record = key + (entries_[key] = dump(list));
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  try {
    // One write, so that hunts which share the file do not interleave. The line end comes first, to
    // close a line that a killed hunt left open.
    FileWriter(path_, FileWriter::Mode::Append).write('\n' + Hash().add(record).hex() + record);
  } catch (const Error&) {
    return;
  }
}

void ProbeCache::clear() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
  std::error_code ignored;
  fs::remove(path_, ignored);
}

} // namespace culpa
