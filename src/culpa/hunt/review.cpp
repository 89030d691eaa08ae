#include "culpa/hunt/review.h"

#include <map>

#include "culpa/support/error.h"

namespace culpa {
namespace {

std::string review(const HuntContext& context, const Model& model, const Cut& cut,
                   Question question) {
  for (const Oracle& oracle : context.backends.oracles(model.format())) {
    if (oracle.trust != TrustLevel::Specification)
      continue;
    try {
      const Runner runner(context.backends.open(oracle.spec, model.format()), Runner::Role::Oracle);
      Program program = model.assemble({&cut, 1});
      if (question == Question::OpenResults)
        program.examples = cut.feeds();
      return runner.review(program, question, {cut.nodes.size()});
    } catch (const Fault&) {
      continue;
    } catch (const Error&) {
      continue; // It is not installed.
    }
  }
  return "";
}

void refuse_if_any(const std::string& violation) {
  if (!violation.empty())
    throw Error("the model is invalid, so no back end is to blame for it: {}",
                shorten(violation, 600));
}

} // namespace

void require_valid(const HuntContext& context, const Model& model) {
  const Cut whole = untouched(model.graph(), std::make_shared<Values>(model.constants()));
  refuse_if_any(review(context, model, whole, Question::ValidModel));
}

void require_valid(const Prober& prober, const Cut& cut) {
  refuse_if_any(review(*prober.context, *prober.model, cut, Question::ValidNodes));
}

std::vector<Unchecked> left_to_the_cpu(const Prober& prober, const Cut& whole) {
  std::vector<Unchecked> nodes;
  if (!prober.backend->info().delegates)
    return nodes;
  try {
    const std::string answer =
        prober.runner().review(prober.model->assemble({&whole, 1}), Question::LeftOut,
                               prober.workload(whole.nodes.size()));
    std::map<size_t, std::string> reasons;
    for (const std::string& line : split(answer, '\n')) {
      const size_t space = line.find(' ');
      if (const auto position = parse_whole_number(line.substr(0, space)))
        reasons[*position] = line.substr(space + 1);
    }
    for (const Node& node : prober.graph().nodes())
      if (const auto reason = reasons.find(node.position); reason != reasons.end())
        nodes.push_back({node.name, reason->second});
  } catch (const Fault&) {
    return nodes; // That it does not compile is a finding already.
  }
  return nodes;
}

std::string left_open(const Prober& prober, const Cut& cut) {
  return review(*prober.context, *prober.model, cut, Question::OpenResults);
}

} // namespace culpa
