#include "culpa/backend/spec.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "culpa/support/error.h"

namespace culpa {
namespace {

using Options = std::map<std::string, std::string>;

TEST(Spec, ReadsANameAndOptions) {
  EXPECT_EQ(Spec::parse("tvm").name, "tvm");
  EXPECT_EQ(Spec::parse("tvm:").options, Options());
  const Spec spec = Spec::parse(R"(exec:cmd="say ""a,b""", url = x:1=2 ,empty=)");
  EXPECT_EQ(spec.name, "exec");
  EXPECT_EQ(spec.options, (Options{{"cmd", R"(say "a,b")"}, {"url", "x:1=2"}, {"empty", ""}}));
  EXPECT_EQ(spec.option("absent"), "");
}

TEST(Spec, AllowsSpaceAroundAQuotedValue) {
  EXPECT_EQ(Spec::parse(R"(a:b = " 1,2" , c="3" )").options, (Options{{"b", " 1,2"}, {"c", "3"}}));
}

TEST(Spec, RefusesWhatIsMalformed) {
  for (const char* text :
       {"a:b", "a:=1", "a:b=1,2", "a:b=1,b=2", "a:b=\"1", "a:b=\"1\"2", "a:b=\"", "a:b=\"\"\""})
    EXPECT_THAT([&] { Spec::parse(text); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("expected")))
        << text;
}

TEST(Spec, ANameMayBeAPathWithSpacesAndColons) {
  for (const std::string path : {"a.py", "my dir/a.py", "/runs/12:30/a.py", "a.py:b/c:d.py"}) {
    EXPECT_EQ(Spec::parse(path).name, path);
    const Spec spec = Spec::parse(path + ":tool=/x:y.py");
    EXPECT_EQ(spec.name, path);
    EXPECT_EQ(spec.options, (Options{{"tool", "/x:y.py"}}));
  }
  EXPECT_EQ(Spec::parse("exec:cmd=python tool.py").name, "exec");
  EXPECT_THROW(Spec::parse("a:b/c.py:fast"), Error);
}

TEST(Spec, KeepsCulpasOwnOptionsApart) {
  const Spec spec = Spec::parse("a:b=1,payload=2,python=3,resource=4");
  EXPECT_EQ(spec.own_options(), (Options{{"b", "1"}, {"payload", "2"}}));
  EXPECT_EQ(spec.shown().text(), "a:b=1,python=3,resource=4");
}

TEST(Spec, LaterOptionsWin) {
  EXPECT_EQ(Spec::parse("a:b=1,c=2").with({{"c", "3"}, {"d", "4"}}).text(), "a:b=1,c=3,d=4");
}

TEST(Spec, TextParsesBack) {
  EXPECT_TRUE(rc::check([] {
    const auto text_of = [](const std::string& letters) {
      return rc::gen::scale(0.1, rc::gen::container<std::string>(rc::gen::elementOf(letters)));
    };
    Spec spec{"name"};
    for (int left = *rc::gen::inRange(0, 5); left > 0; --left)
      spec.options["k" + *text_of("ab_")] = *text_of("a,\"=: \n");
    const Spec parsed = Spec::parse(spec.text());
    RC_ASSERT(parsed.name == spec.name);
    RC_ASSERT(parsed.options == spec.options);
  }));
}

} // namespace
} // namespace culpa
