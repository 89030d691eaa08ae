#include <cstdlib>

#include <gmock/gmock.h>

#include "culpa/support/error.h"
#include "culpa/support/hash.h"
#include "culpa/support/parallel.h"
#include "culpa/support/scratch.h"
#include "culpa/support/text.h"

namespace culpa {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(Text, ListsInWords) {
  EXPECT_EQ(list_in_words({}), "");
  EXPECT_EQ(list_in_words({"a"}), "a");
  EXPECT_EQ(list_in_words({"a", "b", "c"}, 3), "a, b and c");
  EXPECT_EQ(list_in_words({"a", "b", "c", "d"}, 3), "a, b and 2 more");
  EXPECT_EQ(list_in_words({"a", "b", "c"}, 1), "a and 2 more");
  EXPECT_EQ(counted(1, "node"), "1 node");
  EXPECT_EQ(counted(0, "node"), "0 nodes");
}

TEST(Text, SplitsAndTrims) {
  EXPECT_THAT(split(",a,,b", ','), ElementsAre("", "a", "", "b"));
  EXPECT_EQ(join(split(",a,,b", ','), ","), ",a,,b");
  EXPECT_EQ(trim("\t a b\r\n"), "a b");
  EXPECT_EQ(trim("  "), "");
}

TEST(Text, FindsWholeWords) {
  EXPECT_TRUE(contains_word("n12 feeds (n1)", "n1"));
  EXPECT_FALSE(contains_word("n12 feeds _n1", "n1"));
  EXPECT_FALSE(contains_word("a b", ""));
}

TEST(Text, ShortensBetweenCharacters) {
  EXPECT_EQ(shorten("abc", 3), "abc");
  EXPECT_EQ(shorten("a\u00e9b", 2), "a...");
}

TEST(Text, ParsesOnlyWholeNumbers) {
  EXPECT_EQ(parse_number(" -1e-3 "), -1e-3);
  for (const char* text : {"", "1x", "1 2", "1e999"})
    EXPECT_EQ(parse_number(text), std::nullopt) << text;
}

TEST(Text, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("\u00e9\u4e2d\U0001f600"), "\u00e9\u4e2d\U0001f600");
  EXPECT_EQ(printable("\x1b[2J\n\x7f"), R"(\x1b[2J\n\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");
  EXPECT_EQ(printable("\xc0\x80\xed\xa0\x80\xe4\xb8"), R"(\xc0\x80\xed\xa0\x80\xe4\xb8)");
}

TEST(Text, QuotesForAShellAndForPython) {
  EXPECT_EQ(shell_word("out/a-1.py"), "out/a-1.py");
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(python_string("a\"b\\c\n"), R"("a\"b\\c\n")");
}

TEST(Hash, KeepsFieldsApart) {
  EXPECT_EQ(Hash().add("ab").add("c").hex(), Hash().add("ab").add("c").hex());
  EXPECT_NE(Hash().add("ab").add("c").hex(), Hash().add("a").add("bc").hex());
  EXPECT_NE(Hash().add("").hex(), Hash().hex());
}

TEST(Parallel, VisitsEachIndexOnceAndPassesOnErrors) {
  std::vector<int> visits(100);
  parallel_for(visits.size(), 4, [&](size_t index) { ++visits[index]; });
  EXPECT_THAT(visits, Each(1));
  EXPECT_THROW(parallel_for(8, 4, [](size_t index) { throw Error("{}", index); }), Error);
}

/// Points TMPDIR at a folder of the test's own.
class ScratchFolder : public testing::Test {
protected:
  ScratchFolder() { ::setenv("TMPDIR", root.folder().c_str(), 1); }
  ~ScratchFolder() override { ::setenv("TMPDIR", root.folder().parent_path().c_str(), 1); }

  Scratch root;
};

TEST_F(ScratchFolder, GoesWithItsOwner) {
  fs::path folder;
  {
    Scratch scratch;
    folder = scratch.folder();
    EXPECT_EQ(folder.parent_path(), root.folder());
    EXPECT_NE(scratch.new_path(".a"), scratch.new_path(".a"));
    write_file(scratch.new_path(".a"), "text");
  }
  EXPECT_FALSE(fs::exists(folder));
}

TEST_F(ScratchFolder, RemovesOnlyWhatTheDeadLeftBehind) {
  const Scratch alive;
  const fs::path dead = alive.folder().string() + "-dead", other = root.folder() / "other";
  fs::copy(alive.folder(), dead);
  fs::copy(alive.folder(), other);
  const Scratch next;
  EXPECT_FALSE(fs::exists(dead));
  EXPECT_TRUE(fs::exists(other));
  EXPECT_TRUE(fs::exists(alive.folder()));
}

TEST_F(ScratchFolder, SaysWhenTmpdirIsUnusable) {
  ::setenv("TMPDIR", root.new_path("").c_str(), 1);
  EXPECT_THAT([] { const Scratch scratch; },
              testing::ThrowsMessage<Error>(testing::HasSubstr("TMPDIR")));
}

} // namespace
} // namespace culpa
