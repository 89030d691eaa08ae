#include "culpa/support/subprocess.h"

#include <csignal>

#include <gmock/gmock.h>
#include <poll.h>
#include <unistd.h>

#include "culpa/support/error.h"
#include "culpa/support/scratch.h"

namespace culpa {
namespace {

using Status = Subprocess::Status;

class Child : public testing::Test {
protected:
  Subprocess shell(const std::string& script) {
    return Subprocess::spawn({"sh", "-c", script}, {"GREETING=hello"}, scratch.new_path(".log"));
  }

  Scratch scratch;
};

TEST_F(Child, AnswersInLines) {
  Subprocess child = shell(R"(read name <&3; printf '%s\n%s\n' $GREETING $name >&3)");
  child.send("culpa");
  EXPECT_EQ(child.receive({}).message, "hello");
  EXPECT_EQ(child.receive({}).message, "culpa");
  EXPECT_EQ(child.receive({}).status, Status::Closed);
}

TEST_F(Child, SaysHowItEnded) {
  for (const auto& [script, exit] : {std::pair{"exit 3", "exited with 3"},
                                     {"kill -TERM $$", "died of SIGTERM"},
                                     {"sleep 600 & exit 4", "exited with 4"}}) {
    Subprocess child = shell(std::string("echo first; echo last >&2; ") + script);
    EXPECT_EQ(child.receive({}).status, Status::Closed);
    child.stop();
    EXPECT_EQ(child.exit().describe(), exit);
    EXPECT_EQ(child.last_line(), "last");
  }
}

TEST_F(Child, ThatCannotStartIsAnError) {
  EXPECT_THAT([&] { Subprocess::spawn({"/no/such"}, {}, scratch.new_path("")); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot start /no/such")));
}

TEST_F(Child, IsAwaitedWithinLimits) {
  Subprocess child = shell("echo ready >&3; sleep 600");
  EXPECT_EQ(child.receive({}).message, "ready");
  EXPECT_EQ(child.receive({.seconds = 0.05}).status, Status::OverTime);
  EXPECT_EQ(child.receive({.memory_bytes = 1}).status, Status::OverMemory);
  EXPECT_THROW(child.receive({.check_cancellation = [] { throw Cancelled("stop"); }}), Cancelled);
}

TEST_F(Child, TakesItsFamilyWithIt) {
  // The pipe ends only when the last process that inherited it has gone.
  int ends[2];
  ASSERT_EQ(::pipe(ends), 0);
  const Descriptor reader(ends[0]);
  {
    const Descriptor writer(ends[1]);
    const Descriptor spare(::dup(ends[1])); // The child's socket may replace one.
    EXPECT_EQ(
        shell("(sleep 600 &); setsid sh -c 'echo ready >&3; sleep 600' & wait").receive({}).message,
        "ready");
  }
  pollfd watched{reader.get(), POLLIN, 0};
  EXPECT_EQ(::poll(&watched, 1, 60'000), 1);
}

TEST_F(Child, ThatIsForkedCarriesAnyBytes) {
  Subprocess child = Subprocess::fork(::fork, [](Socket& socket) {
    while (const std::optional<std::string> message = socket.receive())
      socket.send(*message + *message);
  });
  for (const std::string& bytes :
       {std::string(), std::string("7\n\0", 3), std::string(1 << 20, '\n')}) {
    child.send(bytes);
    EXPECT_TRUE(child.receive({}).message == bytes + bytes);
  }
  child.stop(60);
  EXPECT_EQ(child.exit().describe(), "exited with 0");
}

TEST(Exit, IsForLackOfMemoryOnlyAfterSuchAKill) {
  Scratch root;
  fs::create_directory(root.folder() / "proc");
  const MemoryCgroups groups(root.folder());
  const auto exit_of = [&](int code, const char* counter) {
    write_file(root.folder() / "proc/vmstat", "oom_kill 1\n");
    const OomWatch watch(groups);
    write_file(root.folder() / "proc/vmstat", counter);
    return Exit{code, watch.has_seen_kill()};
  };
  EXPECT_TRUE(exit_of(-SIGKILL, "oom_kill 2\n").is_oom_kill());
  EXPECT_EQ(exit_of(-SIGKILL, "oom_kill 2\n").describe(),
            "was killed by the system for lack of memory");
  EXPECT_EQ(exit_of(-SIGKILL, "oom_kill 1\n").describe(), "died of SIGKILL");
  EXPECT_EQ(exit_of(-SIGSEGV, "oom_kill 2\n").describe(), "died of SIGSEGV");
}

} // namespace
} // namespace culpa
