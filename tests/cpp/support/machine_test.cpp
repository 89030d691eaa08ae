#include "culpa/support/machine.h"

#include <gmock/gmock.h>

#include "culpa/support/scratch.h"

namespace culpa {
namespace {

/// A folder with the files that Linux would show.
class Cgroups : public testing::Test {
protected:
  void put(const fs::path& path, const std::string& text) {
    fs::create_directories((root.folder() / path).parent_path());
    write_file(root.folder() / path, text + '\n');
  }
  void mount_version_2(const std::string& group) {
    put("proc/self/cgroup", "0::" + group);
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  }
  void mount_version_1(const std::string& group, const std::string& mounted_part) {
    put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:" + group + "\n0::/");
    put("proc/self/mountinfo", "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
                               "40 36 0:36 " +
                                   mounted_part +
                                   " /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory");
  }
  MemoryCgroups groups() const { return MemoryCgroups(root.folder()); }

  Scratch root;
};

TEST_F(Cgroups, SetNoLimitWhereThereAreNone) {
  EXPECT_EQ(groups().limit(), UINT64_MAX);
  mount_version_2("/user.slice");
  put("sys/fs/cgroup/user.slice/memory.max", "max");
  EXPECT_EQ(groups().limit(), UINT64_MAX);
  EXPECT_GT(default_memory_limit(groups()), size_t{100} << 20);
  EXPECT_LT(default_memory_limit(groups()), size_t{1} << 50);
}

TEST_F(Cgroups, LowerTheDefaultLimitInAContainer) {
  mount_version_2("/");
  put("sys/fs/cgroup/memory.max", "4000");
  EXPECT_EQ(default_memory_limit(groups()), 3000U);
}

TEST_F(Cgroups, OfVersion2SetACpuQuota) {
  mount_version_2("/pod/job");
  put("sys/fs/cgroup/pod/job/cpu.max", "max 100000");
  EXPECT_EQ(cpu_quota(root.folder()), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000");
  EXPECT_EQ(cpu_quota(root.folder()), 3U);
}

TEST_F(Cgroups, OfVersion1SetACpuQuota) {
  mount_version_1("/", "/");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cpu_quota(root.folder()), std::nullopt);
  put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(cpu_quota(root.folder()), 1U);
}

TEST_F(Cgroups, OfVersion2Nest) {
  mount_version_2("/pods/pod:1/job");
  put("sys/fs/cgroup/pods/memory.max", "9000");
  put("sys/fs/cgroup/pods/pod:1/memory.max", "4000");
  put("sys/fs/cgroup/pods/pod:1/job/memory.max", "max");
  put("sys/fs/cgroup/pods/neighbour/memory.max", "10");
  EXPECT_EQ(groups().limit(), 4000U);
}

TEST_F(Cgroups, OfVersion1Nest) {
  mount_version_1("/jobs/7", "/");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  put("sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "5000");
  put("sys/fs/cgroup/memory/jobs/7/memory.limit_in_bytes", "8000");
  put("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "10");
  EXPECT_EQ(groups().limit(), 5000U);
}

TEST_F(Cgroups, OfVersion1MayBeMountedInPart) {
  mount_version_1("/docker/abc", "/docker/abc");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000");
  EXPECT_EQ(groups().limit(), 8000U);
  put("sys/fs/cgroup/memory/memory.stat", "cache 1\nhierarchical_memory_limit 6000");
  EXPECT_EQ(groups().limit(), 6000U);
}

TEST_F(Cgroups, CountKillsInTheNearestGroup) {
  put("proc/vmstat", "pgfault 9\noom_kill 30");
  mount_version_2("/a/b");
  EXPECT_EQ(groups().oom_kills(), 30U);
  put("sys/fs/cgroup/a/memory.events", "oom 5\noom_kill 2\noom_group_kill 0");
  EXPECT_EQ(groups().oom_kills(), 2U);
  mount_version_1("/a", "/");
  put("sys/fs/cgroup/memory/a/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3");
  EXPECT_EQ(groups().oom_kills(), 3U);
}

} // namespace
} // namespace culpa
