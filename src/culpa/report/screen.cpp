#include "culpa/report/screen.h"

#include <algorithm>

#include <fmt/core.h>

namespace culpa {
namespace {

constexpr size_t kIndent = 2;
constexpr size_t kColumnGap = 2;
/// One longer name pushes its own line out, and not the whole column.
constexpr size_t kWidestColumn = 48;

/// The length of what must stay on one line: leading spaces, then a word or a quoted command.
size_t unbreakable_length(std::string_view text) {
  size_t end = std::min(text.find_first_not_of(' '), text.size());
  for (; end < text.size() && text[end] != ' '; ++end)
    if (const size_t closing = text[end] == '`' ? text.find('`', end + 1) : std::string_view::npos;
        closing != std::string_view::npos)
      end = closing;
  return end;
}

/// A table's column, as wide as its cells.
struct Slot {
  size_t index = 0;
  size_t width = 0;
  Table::Column column;
};

std::vector<Slot> slots_of(const Table& table, size_t widest) {
  std::vector<Slot> slots;
  for (const Table::Column& column : table.columns) {
    Slot slot{slots.size(), column.title.size(), column};
    for (const Table::Line& line : table.lines)
      slot.width = std::max(slot.width, std::min(display_width(line.cells[slot.index]), widest));
    slots.push_back(slot);
  }
  return slots;
}

size_t width_of(const std::vector<Slot>& slots) {
  size_t width = 0;
  for (const Slot& slot : slots)
    width += (width > 0 ? kColumnGap : 0) + slot.width;
  return width;
}

std::string aligned(const Strings& cells, const std::vector<Slot>& slots) {
  Strings padded;
  for (const auto& [index, width, column] : slots)
    padded.push_back(column.content == Table::Content::Number
                         ? fmt::format("{:>{}}", cells[index], width)
                         : fmt::format("{:<{}}", cells[index], width));
  const std::string line = join(padded, std::string(kColumnGap, ' '));
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

} // namespace

size_t display_width(std::string_view text) {
  // fmt knows each character's width, and shows it in how much it pads.
  return 2 * text.size() - fmt::format("{:<{}}", text, text.size()).size();
}

void Screen::verbatim(std::string_view text, size_t depth, Style style) {
  const std::string line = std::string(kIndent * depth, ' ') + printable(text);
  if (use_colour_ && style != Style::Plain)
    text_ += fmt::format("\x1b[{}m{}\x1b[0m\n", static_cast<int>(style), line);
  else
    text_ += line + '\n';
}

void Screen::prose(std::string_view text, size_t depth, Style style) {
  const std::string visible = printable(text);
  // Within a list, a hanging indent shows where each entry starts.
  const size_t later_depth = depth == 0 ? 0 : depth + 1;
  std::string line;
  size_t used = 0;
  for (std::string_view rest = visible; !rest.empty();) {
    std::string_view word = rest.substr(0, unbreakable_length(rest));
    rest.remove_prefix(word.size());
    if (!line.empty() && !fits(kIndent * depth + used + display_width(word))) {
      verbatim(line, depth, style);
      line.clear();
      used = 0;
      word = trim(word);
      depth = later_depth;
    }
    line += word;
    used += display_width(word);
  }
  verbatim(line, depth, style);
}

void Screen::table(const Table& table, size_t depth) {
  std::vector<Slot> slots = slots_of(table, width_ == 0 ? kWidestColumn : width_);
  std::vector<Slot> names;
  if (!fits(kIndent * depth + width_of(slots))) {
    while (slots.front().column.content == Table::Content::Name) {
      names.push_back({slots.front().index, 0, slots.front().column});
      slots.erase(slots.begin());
    }
    const auto dispensability = [](const Slot& slot) { return slot.column.dispensability; };
    for (int level = dispensability(std::ranges::max(slots, {}, dispensability));
         level > 0 && !fits(kIndent * (depth + 1) + width_of(slots)); --level)
      std::erase_if(slots, [&](const Slot& slot) { return dispensability(slot) == level; });
  }

  const auto show = [&](const Strings& cells, Style style) {
    if (!names.empty())
      prose(aligned(cells, names), depth, style);
    verbatim(aligned(cells, slots), names.empty() ? depth : depth + 1, style);
  };
  Strings titles;
  for (const Table::Column& column : table.columns)
    titles.push_back(column.title);
  show(titles, Style::Faint);
  for (const Table::Line& line : table.lines)
    show(line.cells, line.verdict == "fail" ? Style::Red : Style::Plain);
}

} // namespace culpa
