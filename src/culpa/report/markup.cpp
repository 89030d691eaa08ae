#include "culpa/report/markup.h"

#include <algorithm>
#include <utility>

#include "culpa/support/text.h"

namespace culpa {
namespace {

/// Each character with its spelling. The last two are sound UTF-8, but XML has no way to hold them.
constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
    {"&", "&amp;"}, {"<", "&lt;"},         {">", "&gt;"},        {"\"", "&quot;"},
    {"'", "&#39;"}, {"\uFFFE", "\\ufffe"}, {"\uFFFF", "\\uffff"}};

} // namespace

Markup escape(std::string_view text) {
  const std::string visible = printable(text);
  Markup escaped;
  for (std::string_view rest = visible; !rest.empty();) {
    const auto* const found = std::ranges::find_if(
        kReplacements, [&](const auto& each) { return rest.starts_with(each.first); });
    const bool is_plain = found == std::end(kReplacements);
    escaped.source += is_plain ? rest.substr(0, 1) : found->second;
    rest.remove_prefix(is_plain ? 1 : found->first.size());
  }
  return escaped;
}

Markup escape_lines(std::string_view text) {
  Strings lines = split(text, '\n');
  for (std::string& line : lines)
    line = escape(line).source;
  return {join(lines, "\n")};
}

} // namespace culpa
