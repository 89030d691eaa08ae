#include <gmock/gmock.h>

#include "culpa/commands/model_run.h"
#include "culpa/finding/verdict.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Frontends with_toy_frontend() {
  Frontends frontends = builtin_frontends();
  frontends.add({.format = "toy",
                 .recognises = [](std::string_view name) { return name.ends_with(".toy"); },
                 .extension = ".toy"});
  return frontends;
}

TEST(Frontends, AreChosenByTheModelsName) {
  const Frontends frontends = with_toy_frontend();
  for (const auto& [name, format] : {std::pair("a.onnx", "onnx"),
                                     {"no-extension", "onnx"},
                                     {"a.PT2", "torch"},
                                     {"a.py:build", "torch"},
                                     {"a.py:b/c.onnx", "onnx"},
                                     {"a.Toy", "toy"}})
    EXPECT_EQ(frontends.for_model(name).format, format) << name;
  EXPECT_THROW(frontends.of_format("unknown"), Error);
}

TEST(Frontends, CanBeReplacedByTheHost) {
  Frontends frontends = builtin_frontends();
  EXPECT_THAT([&] { frontends.for_model("a.pt2").load({"a.pt2"}); },
              ThrowsMessage<Error>(HasSubstr("this build cannot read")));
  Frontend traced = frontends.of_format("torch");
  traced.load = [](const LoadRequest&) { return LoadedModel{.has_custom_code = true}; };
  frontends.add(traced);
  EXPECT_TRUE(frontends.for_model("a.pt2").load({"a.pt2"}).has_custom_code);
}

TEST(InputHints, ReadExportersNames) {
  EXPECT_TRUE(hint_for_input("Attention_Mask").is_mask);
  EXPECT_TRUE(hint_for_input("seq_lens").is_length);
  EXPECT_EQ(tokens_along({.symbol = "past_sequence_length"}), Tokens::Cached);
  EXPECT_EQ(tokens_along({.symbol = "past_sequence_length + 1"}), Tokens::CachedAndNew);
  EXPECT_EQ(tokens_along({.symbol = "sequence_length"}), Tokens::New);
  EXPECT_EQ(tokens_along({.symbol = "encoder_sequence_length"}), Tokens::None);
  EXPECT_TRUE(is_batch_axis({{.symbol = "n"}, {3}}, 0));
  EXPECT_FALSE(is_batch_axis({{.symbol = "seq"}, {3}}, 0));
}

TEST(Folder, TakesTheModelsOfEveryFrontendAndGroupsTheirBugs) {
  Scratch scratch;
  for (const char* name : {"a.onnx", "b.toy", "broken.toy", "script.py"})
    write_file(scratch.folder() / name, "");
  Progress silent;
  const Report all =
      run_on_folder({.model = scratch.folder()}, with_toy_frontend(), silent, [](const Job& job) {
        if (job.name == "broken.toy")
          throw Error("it is broken");
        Report report{.model = job.name,
                      .failure = "it crashed",
                      .culprits = {{.nodes = {{"n", "Sub"}}, .group = 1}},
                      .healed = true,
                      .has_enough_evidence = true};
        report.verdict = verdict_of(report);
        return report;
      });

  EXPECT_EQ(all.verdict, Verdict::Fail);
  ASSERT_EQ(all.models.size(), 3);
  ASSERT_EQ(all.culprits.size(), 2);
  EXPECT_EQ(all.culprits[1].model, "b.toy");
  EXPECT_EQ(all.culprits[1].group, all.culprits[0].group);
  EXPECT_TRUE(all.healed && all.failure.empty());
  EXPECT_FALSE(all.has_enough_evidence);
}

} // namespace
} // namespace culpa
