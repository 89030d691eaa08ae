#include <cmath>

#include <gmock/gmock.h>

#include "culpa/files/formats.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

auto refuses_file(const std::string& cause) {
  return testing::ThrowsMessage<Error>(HasSubstr(cause));
}

std::shared_ptr<Storage> storage_of(std::string_view bytes) {
  const auto owner = std::make_shared<std::string>(bytes);
  return Storage::borrow(owner->data(), owner->size(), owner);
}

std::vector<Sample> parse(std::string_view json) {
  return parse_json_samples(json, "file", [](const std::string&) { return std::nullopt; });
}

Tensor parse_one(std::string_view json) { return parse(json).at(0).at(0).tensor; }

std::string safetensors(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header +
         std::string(data_bytes, '\0');
}

TEST(PlainJson, InfersShapeAndFormat) {
  EXPECT_EQ(describe(parse_one("[[1, 2.5], [3, 4]]")), "float64[2, 2]");
  EXPECT_EQ(describe(parse_one("[[], []]")), "float64[2, 0]");
  EXPECT_EQ(describe(parse_one(R"({"x": true})")), "bool[]");
  EXPECT_EQ(describe(parse_one("[0, 18446744073709551615]")), "uint64[2]");
  EXPECT_THAT(to_integers(parse_one("[-9223372036854775808, 9007199254740993]")),
              ElementsAre(INT64_MIN, 9007199254740993));
}

TEST(PlainJson, ReadsPythonsWordsOnlyOutsideStrings) {
  const NamedTensor read = parse(R"({"\"NaN null\\": [NaN, -Infinity, -1e-2, Infinity]})")[0][0];
  EXPECT_EQ(read.name, R"("NaN null\)");
  EXPECT_THAT(to_doubles(read.tensor), ElementsAre(testing::IsNan(), -INFINITY, -0.01, INFINITY));
}

TEST(PlainJson, RoundsFloatsExactly) {
  const std::vector<double> read = to_doubles(parse_one(
      "[0.30000000000000004, 5e-324, 1.7976931348623157E+308, 2.2250738585072011e-308, -1e-400]"));
  EXPECT_THAT(read, ElementsAre(0.30000000000000004, 5e-324, 1.7976931348623157e308,
                                2.2250738585072011e-308, 0));
  EXPECT_TRUE(std::signbit(read.back()));
}

TEST(PlainJson, KeepsTheOrderOfNames) {
  const Sample sample = parse(R"({"b": 1, "\u00e9": 2, "a": 3})")[0];
  EXPECT_THAT((Strings{sample[0].name, sample[1].name, sample[2].name}),
              ElementsAre("b", "\u00e9", "a"));
}

TEST(PlainJson, FollowsAByteOrderMark) {
  for (const std::string& text :
       {"\xef\xbb\xbf[7]\r\n"s, "\xff\xfe[\0007\0]\0"s, "\xfe\xff\0[\0007\0]"s})
    EXPECT_THAT(to_integers(parse_one(text)), ElementsAre(7));
}

TEST(PlainJson, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"x": [[1, 2], [3]]})", "tensor 'x': the lists are ragged: the item at [1] is a list of"},
      {"[1, [2]]", "ragged"},
      {"[[1], 2]", "ragged"},
      {R"({"x": 1, "x": 2})", "the key 'x' twice"},
      {"[NaN, null]", "the item at [1] is null"},
      {R"(["1"])", "is a string"},
      {"[true, 1]", "mixes booleans and numbers"},
      {"[18446744073709551616]", "does not fit in 64 bits"},
      {"[-1, 18446744073709551615]", "neither int64 nor uint64"},
      {"[1,\n2,]", "line 2, column 3"},
      {"[1] [2]", "not JSON"},
      {"[1]\0[2]"s, "zero bytes"},
      {"\xff\xfe[", "not JSON"},
      {"\xff\xfe\"\0\0\xdc\"\0"s, "text is broken at line 1, column 2"},
      {"{\"caf\xe9\": 1}", "text is broken at line 1, column 6; expected UTF-8"},
      {"[1e999]", "too big"},
      {"[9.9e308]", "9.9e308 is not a number that float64 can hold"},
      {"[NaN.5]", "not a number"},
      {"[NaNe-5]", "not a number"},
      {"[-9223372036854775809]", "does not fit in 64 bits"},
      {std::string(1'000'000, '['), "nest more than 100 deep"},
      {R"({"x": {"array": "A!==", "polygraphy_class": "ndarray"}})", "not base64"},
      {R"({"lst": [["runner"]], "polygraphy_class": "RunResults"})", "a runner's name"},
  };
  for (const auto& each : cases)
    EXPECT_THAT([&] { parse(each.first); }, refuses_file(each.second));
}

TEST(Base64, MatchesTheStandardsExamples) {
  for (const auto& [bytes, text] :
       {std::pair{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foobar", "Zm9vYmFy"}}) {
    EXPECT_EQ(encode_base64(bytes), text);
    EXPECT_EQ(decode_base64(text)->bytes(), bytes);
  }
}

TEST(Safetensors, RefusesAForgedHeader) {
  const auto entry = [](std::string_view dtype, std::string_view shape, std::string_view range) {
    return safetensors(fmt::format(R"({{"x": {{"dtype": "{}", "shape": {}, "data_offsets": {}}}}})",
                                   dtype, shape, range),
                       8);
  };
  const std::pair<std::string, std::string> cases[] = {
      {std::string(8, '\xff') + "{}", "expected at most 100000000"},
      {entry("F6_E2M3", "[4]", "[0, 3]"), "no format for the dtype F6_E2M3"},
      {entry("F32", "[3]", "[0, 8]"), "needs 12 bytes"},
      {entry("F32", "[2]", "[4, 12]"), "cut short"},
      {entry("F32", "[2]", "[-8, 0]"), "not a start and an end"},
      {entry("F32", "[-2]", "[0, 8]"), "negative size"},
      {entry("F32", "[4294967296, 4294967296]", "[0, 0]"), "too many elements"},
      {entry("F32", "2", "[0, 8]"), "expected a list, found an integer"},
  };
  for (const auto& each : cases)
    EXPECT_THAT([&] { parse_safetensors(storage_of(each.first)); }, refuses_file(each.second));
}

TEST(Parsers, RefuseAFileCutAtAnyByte) {
  Scratch scratch;
  const Sample sample = {{"x", make_tensor(DType::Float32, {2}, {1, 2})}};
  const fs::path path = scratch.new_path("");
  const auto expect_cuts_refused = [](std::string_view whole, auto parse_bytes) {
    EXPECT_NO_THROW(parse_bytes(whole));
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_THROW(parse_bytes(whole.substr(0, size)), Error) << size;
  };
  write_safetensors(path, sample);
  expect_cuts_refused(read_file(path), [](auto bytes) { parse_safetensors(storage_of(bytes)); });
  write_polygraphy(path, Role::Outputs, {sample});
  expect_cuts_refused(trim(read_file(path)), parse);
  expect_cuts_refused("\x08\x02\x10\x02\x4a\x02\x07\x09",
                      [](auto bytes) { parse_tensor_proto(storage_of(bytes), "x", "/"); });
}

TEST(Raw, FitsOnlyOneShape) {
  const auto read = [](size_t bytes, DType dtype, const Shape& shape) {
    return describe(parse_raw(Storage::allocate(bytes), {dtype, shape}));
  };
  EXPECT_EQ(read(24, DType::Float32, {-1, 3}), "float32[2, 3]");
  EXPECT_EQ(read(12, DType::Float32, {-1, -1, 3}), "float32[1, 1, 3]");
  EXPECT_EQ(read(2, DType::Int4, {3}), "int4[3]");
  EXPECT_THAT([&] { read(24, DType::Float32, {5}); },
              refuses_file("24 bytes, but float32[5] takes 20"));
  EXPECT_THAT([&] { read(24, DType::Float32, {-1, 4}); }, refuses_file("fit no float32[?, 4]"));
  EXPECT_THAT([&] { read(24, DType::Float32, {-1, 0}); }, refuses_file("fit no"));
  EXPECT_THAT([&] { read(24, DType::Float32, {-1, -1}); }, refuses_file("in several ways"));
  EXPECT_THAT([] { parse_raw(Storage::allocate(4), {DType::Int8}); },
              refuses_file("expected --shape"));
}

TEST(Raw, TakesTheMostSpecificHint) {
  const ReadOptions options = {
      .given = {{"a/b", {.dtype = DType::Int8}}, {"", {.dtype = DType::Int16}}},
      .fallback = [](const std::string&) { return TensorHint{DType::Int32, Shape{7}}; }};
  EXPECT_EQ(hint_for("a_b", options).dtype, DType::Int8);
  EXPECT_EQ(hint_for("c", options).dtype, DType::Int16);
  EXPECT_EQ(hint_for("a_b", options).shape, Shape{7});
}

} // namespace
} // namespace culpa
