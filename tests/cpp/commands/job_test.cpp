#include <gmock/gmock.h>

#include "culpa/commands/settings.h"
#include "culpa/report/output_folder.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(Settings, ReadsTolerances) {
  const Tolerances::Setting setting = parse_tolerance({"1e-3,float16:0.5", "int32=2"}, "--atol");
  EXPECT_EQ(setting.of(DType::Float32), 1e-3);
  EXPECT_EQ(setting.of(DType::Float16), 0.5);
  EXPECT_EQ(setting.of(DType::Int32), 2);
  EXPECT_EQ(setting.of(DType::Int64), std::nullopt);
  for (const char* text : {"", "-1", "nan", "inf", "1x", "float17:1", "float16:"})
    EXPECT_THROW(parse_tolerance({text}, "--atol"), Error) << text;
}

TEST(Settings, ReadsShapes) {
  EXPECT_THAT(parse_shapes({"a:0:[1, 3]", "b:2x0x4", "c:[]", "d:7"}, "--input-shapes"),
              ElementsAre(Pair("a:0", Shape{1, 3}), Pair("b", Shape{2, 0, 4}), Pair("c", Shape()),
                          Pair("d", Shape{7})));
  for (const char* text : {"[1]", "a:", "a:[1", "a:[-1]", "a:[1.5]", "a:[1,,2]", "a:[1e30]"})
    EXPECT_THROW(parse_shapes({text}, "--input-shapes"), Error) << text;
}

TEST(Settings, ReadsRanges) {
  const auto ranges = parse_ranges({"[-1,0.5]", "ids:[3,3]"}, "--val-range");
  EXPECT_EQ(ranges.at("").low, -1);
  EXPECT_EQ(ranges.at("").high, 0.5);
  EXPECT_EQ(ranges.at("ids").high, 3);
  for (const char* text : {"[1]", "[2,1]", "[0,1,2]", "[0,inf]", "a:[nan,1]"})
    EXPECT_THROW(parse_ranges({text}, "--val-range"), Error) << text;
}

TEST(Settings, ReadsSizes) {
  EXPECT_EQ(parse_bytes("512M", "--max-memory"), size_t{512} << 20);
  EXPECT_EQ(parse_bytes("1.5GiB", "--max-memory"), size_t{3} << 29);
  EXPECT_EQ(parse_bytes("2000000", "--max-memory"), 2000000);
  for (const char* text : {"", "G", "512", "-4G", "4X", "nanG", "1e30T"})
    EXPECT_THROW(parse_bytes(text, "--max-memory"), Error) << text;
}

TEST(Settings, KeepsTheWordsOfACheckApart) {
  EXPECT_EQ(check_spec({"tool", "a b", "$x"}).option("cmd"), "tool 'a b' '$x'");
  EXPECT_EQ(check_spec({"tool 'a b'"}).option("cmd"), "tool 'a b'");
}

class Output : public testing::Test {
protected:
  static void put(const fs::path& path, std::string_view text) {
    fs::create_directories(path.parent_path());
    write_file(path, text);
  }

  void publish(const Strings& files, std::string_view text = "new") const {
    OutputFolder folder(out, {});
    for (const std::string& file : files)
      put(folder.staging() / file, text);
    folder.commit();
  }

  Scratch scratch;
  fs::path out = scratch.folder() / "out";
  Strings report = {"report.json", "culprit-1/repro.py"};
};

TEST_F(Output, ReplacesAnEarlierReportWhole) {
  publish(report, "");
  put(out / "culprit-1/__pycache__/repro.pyc", "compiled");
  publish({"report.json"});
  EXPECT_EQ(read_file(out / "report.json"), "new");
  EXPECT_FALSE(fs::exists(out / "culprit-1"));
}

TEST_F(Output, AJobThatFailsChangesNothing) {
  const auto fail = [&] { put(OutputFolder(out, {}).staging() / "report.json", "half"); };
  fail();
  EXPECT_FALSE(fs::exists(out));
  publish(report, "old");
  fail();
  EXPECT_EQ(read_file(out / "report.json"), "old");
  EXPECT_NO_THROW(publish(report));
}

TEST_F(Output, KeepsForeignAndEditedFiles) {
  for (const char* file :
       {"notes.txt", "report.json", "culprit-1/repro.py", "culprit-1/.hidden",
        "culprit-1/__pycache__/notes.txt", "culprit-1/.culpa-staging/notes.txt"}) {
    SCOPED_TRACE(file);
    fs::remove_all(out);
    publish(report);
    put(out / file, "mine");
    ASSERT_THROW(publish(report), Error);
    EXPECT_EQ(read_file(out / file), "mine");
  }
}

TEST_F(Output, KeepsAReportThatIsNotItsOwn) {
  put(out / "report.json", "mine");
  EXPECT_THROW(publish(report), Error);
  EXPECT_EQ(read_file(out / "report.json"), "mine");
}

TEST_F(Output, KeepsAFileThatArrivesDuringTheJob) {
  OutputFolder folder(out, {});
  put(folder.staging() / "report.json", "new");
  put(out / "report.json", "mine");
  EXPECT_THROW(folder.commit(), Error);
  EXPECT_EQ(read_file(out / "report.json"), "mine");
}

TEST_F(Output, WritesThroughNoLink) {
  const fs::path mine = scratch.folder() / "mine";
  put(mine, "mine");
  for (const char* link : {"report.json", ".culpa-files"}) {
    fs::remove_all(out);
    fs::create_directory(out);
    fs::create_symlink(mine, out / link);
    EXPECT_THROW(publish(report), Error) << link;
    EXPECT_EQ(read_file(mine), "mine");
  }
}

TEST_F(Output, KeepsTheJobsOwnInputs) {
  publish(report);
  EXPECT_THROW(OutputFolder(out / "", {out / "culprit-1/repro.py"}), Error);
  EXPECT_NO_THROW(OutputFolder(out, {scratch.folder() / "outer.onnx"}));
}

TEST_F(Output, ServesOneJobAtATime) {
  const OutputFolder first(out, {});
  EXPECT_THROW(OutputFolder(out, {}), Error);
  EXPECT_TRUE(fs::exists(first.staging()));
}

TEST_F(Output, RefusesAPlaceThatCannotBeAFolder) {
  put(out, "mine");
  EXPECT_THROW(OutputFolder(out, {}), Error);
  EXPECT_THROW(OutputFolder(out / "inside", {}), Error);
}

} // namespace
} // namespace culpa
