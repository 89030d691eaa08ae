#include "culpa/hunt/signature.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include <fmt/core.h>

namespace culpa {
namespace {

/// Long messages go on to quote the program, which differs from piece to piece.
constexpr size_t kWordsKept = 32;

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) || c == '_'; }

/// Where the quote or bracket that opens at `start` closes, or `start` if it does not.
size_t end_of_enclosure(std::string_view text, size_t start) {
  constexpr std::string_view kOpeners = "'\"`[{<", kClosers = "'\"`]}>";
  const size_t kind = kOpeners.find(text[start]);
  const bool is_apostrophe = text[start] == '\'' && start > 0 && is_letter(text[start - 1]);
  if (kind == std::string_view::npos || is_apostrophe)
    return start;
  for (size_t at = start + 1, depth = 1; at < text.size(); ++at) {
    if (text[at] != kClosers[kind])
      depth += text[at] == kOpeners[kind];
    else if (--depth == 0)
      return at;
  }
  return start;
}

/// Quotes and brackets hold names, shapes and lists of them.
std::string without_enclosures(std::string_view text) {
  std::string rest;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = end_of_enclosure(text, at);
    rest += end == at ? text[at] : ' ';
    at = end;
  }
  return rest;
}

std::string_view without_punctuation(std::string_view word) {
  constexpr std::string_view kPunctuation = "(),.:;!?";
  word.remove_prefix(std::min(word.find_first_not_of(kPunctuation), word.size()));
  return word.substr(0, word.find_last_not_of(kPunctuation) + 1);
}

} // namespace

bool Signatures::is_name(std::string_view word) const {
  if (names_.empty()) {
    for (const Node& node : graph_.nodes())
      names_.insert(node.name);
    for (const Value& value : graph_.values())
      names_.insert(value.name);
  }
  return names_.contains(word);
}

std::string Signatures::of(const Outcome& outcome) const {
  if (!outcome.fails())
    return "";
  if (!outcome.fault)
    return "wrong";
  const Fault& fault = *outcome.fault;
  std::string detail;
  if (means_unsupported(fault)) // One message may list all the ops that a back end lacks.
    detail = "unsupported";
  else if (fault.cause == Fault::Cause::Exception)
    detail = gist(fault.message);
  else if (fault.cause == Fault::Cause::Crash) // What it printed last may be anything.
    detail = gist(split(fault.message, '\n').front());
  return fmt::format("{} {} {}", static_cast<int>(fault.phase), static_cast<int>(fault.cause),
                     detail);
}

bool Signatures::may_explain(const Outcome& part, const Outcome& whole) const {
  // A process whose memory was overwritten does not die in the same way each time.
  const auto crashes = [](const Outcome& outcome) {
    return outcome.fault && outcome.fault->cause == Fault::Cause::Crash;
  };
  if (!whole.fails())
    return part.has_wrong_results();
  return of(part) == of(whole) || (crashes(part) && crashes(whole));
}

std::string Signatures::gist(std::string_view message) const {
  std::istringstream stream(without_enclosures(message));
  Strings words;
  for (std::string token; words.size() < kWordsKept && stream >> token;) {
    const std::string_view word = without_punctuation(token);
    if (!word.empty() && std::ranges::all_of(word, is_letter) && !is_name(word))
      words.emplace_back(word);
  }
  return join(words, " ");
}

} // namespace culpa
