#include "culpa/commands/job.h"
#include "culpa/reproducer/reproducer.h"

namespace culpa {

Report run_replay(const Job& job, const Host& host, const Cancellation& cancellation) {
  const Spec& target = job.options.target;
  return run_and_report(job.options.out, job.ci, {job.reproducer}, [&](const fs::path&) {
    Workers workers(cancellation, host.python);
    if (script::is_reproducer(job.reproducer))
      return script::replay(job.reproducer, job.options, workers, cancellation);
    return replay(job.reproducer, target.name.empty() ? std::nullopt : std::optional(target),
                  workers);
  });
}

} // namespace culpa
