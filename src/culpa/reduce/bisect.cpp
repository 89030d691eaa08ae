#include "culpa/reduce/bisect.h"

#include <map>

#include "culpa/graph/neighbourhood.h"
#include "culpa/reduce/list_passes.h"

namespace culpa::reduce {
namespace {

/// Among so few, dropping one at a time is as quick as halving.
constexpr size_t kFew = 6;
/// So many rounds in a row that clear at most two nodes show that most of the graph is needed.
constexpr int kMostStalls = 3;
/// The other guilty nodes are mostly neighbours of the first, so short runs are tried first.
constexpr size_t kNeighbourGrowth = 4;

} // namespace

std::optional<NodeSet> bisect(const Graph& graph, NodeSet failing, const NodeTest& fails,
                              const NodeTest& proves_flaky, size_t most) {
  std::map<NodeSet, bool> known;
  const auto still_fails = [&](const NodeSet& nodes) {
    const auto [entry, is_new] = known.try_emplace(nodes);
    if (is_new)
      entry->second = fails(nodes);
    return entry->second;
  };

  // The guilty and the suspects together always fail. Each round finds the shortest run of suspects
  // that does so. Its last node is guilty, and the suspects after it are not.
  NodeSet guilty;
  std::vector<NodeId> suspects = std::move(failing);
  const auto with_guilty = [&](const std::vector<NodeId>& some) {
    return with(guilty, make_set(some));
  };
  for (int stalls = 0; suspects.size() > kFew;) {
    const size_t before = suspects.size();
    Driver<std::vector<NodeId>> driver(suspects,
                                       [&](auto& some) { return still_fails(with_guilty(some)); });
    keep_shortest_prefix(driver, guilty.empty() ? 0 : kNeighbourGrowth);
    suspects = driver.best();
    guilty = with(guilty, {suspects.back()});
    suspects.pop_back();
    if (suspects.empty() || still_fails(guilty)) {
      suspects.clear();
      break;
    }
    if (proves_flaky(with_guilty(suspects)))
      return bisect(graph, with_guilty(suspects), fails, proves_flaky, most);
    stalls = suspects.size() > most && suspects.size() + 2 >= before ? stalls + 1 : 0;
    if (guilty.size() >= most || stalls >= kMostStalls)
      return std::nullopt;
    suspects = by_distance(graph, guilty, make_set(suspects));
  }

  Driver<NodeSet> driver(with_guilty(suspects), still_fails);
  drop_each(driver);
  return driver.best();
}

} // namespace culpa::reduce
