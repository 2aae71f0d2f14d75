#include "coordinator/state.h"

namespace covol {

Task<Status> CoordinatorState::run(Catalog::Job job) {
  Catalog::Job informed = [&job, unmaps = node.unmaps](Transaction& txn) {
    txn.unmaps = unmaps;
    return job(txn);
  };
  Status outcome = co_await catalog.run(std::move(informed));
  if (!catalog.health().ok()) {
    term.lease().end(catalog.health().error().message);
    // At once, so that no node takes the catalog's failure for the outcome of its request.
    members.close();
  }
  co_return outcome;
}

}  // namespace covol
