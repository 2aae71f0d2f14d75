#include "coordinator/state.h"

namespace covol {

Task<Status> CoordinatorState::run(Catalog::Job job) {
  Status outcome = co_await catalog.run(std::move(job));
  if (!catalog.health().ok()) {
    term.lease().end(catalog.health().error().message);
    // At once, so that no node takes the catalog's failure for the outcome of its request.
    members.close();
  }
  co_return outcome;
}

}  // namespace covol
