#include "culpa/hunt/hunt.h"
#include "culpa/hunt/investigation.h"
#include "culpa/support/cancellation.h"

namespace culpa {

Report check(std::shared_ptr<const Model> model, const std::vector<Sample>& samples,
             HuntContext& context) {
  Investigation investigation(std::move(model), context, {&Search::check});
  try {
    investigation.examine(samples);
    investigation.run_each_node();
    investigation.ask_for_second_opinion();
    investigation.report.rows = investigation.follow_error();
  } catch (const Cancelled& cancelled) {
    investigation.report.stopped = cancelled.what();
  }
  investigation.culprits.write_reproducers(CulpritSet::Shrinking::Off);
  investigation.conclude();
  return std::move(investigation.report);
}

} // namespace culpa
