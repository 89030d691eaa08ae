#include "culpa/commands/job.h"
#include "culpa/support/error.h"

namespace culpa {

Report run_watch(const Job& job, const Host& host) {
  if (!host.run_script)
    throw Error("this build cannot run a script; expected the culpa command of the Python package");
  WatchJob script = job.watch;
  script.diverts_output = job.json;
  script.cache = !job.no_cache;
  script.options.out = job.options.out;
  script.options.ci = job.ci;
  script.options.recorder.tolerances = job.options.tolerances;

  open_for_reading(script.command.front());
  std::vector<fs::path> in_use = {script.command.front(), job.ci.baseline};
  std::erase(in_use, fs::path());
  refuse_to_replace(job.ci.junit, "--junit", in_use);
  const auto watch = std::make_shared<Watch>(script.options, in_use);
  host.run_script(script, watch);
  return watch->publish();
}

} // namespace culpa
