#include "client/commit_plan.h"

#include "support/catch.h"
#include "support/loop/sim_loop.h"

namespace covol::test {

TEST_CASE("a long commit is cut so that each step is sound, and the last data goes with the size") {
  SimLoop loop;
  File file(loop, InodeId{2});
  file.extents.add({0, 9000, 1});
  file.unmap({0, 9000, 1});
  for (std::uint64_t tooth = 1; tooth <= 600; ++tooth) {
    file.add_from_pool({2 * tooth, tooth, 1});
    file.add_from_pool({5000 + 2 * tooth, 1000 + tooth, 1, true});
  }
  file.size_bytes = 1200 * kBlockBytes + 1;
  file.receipts.emplace_back();

  const std::vector<op::Commit> steps = plan_commit(file);
  REQUIRE(steps.size() == 3);
  REQUIRE(steps[0].holes == std::vector<Range>{{0, 1}});
  std::size_t extents = 0;
  for (const op::Commit& step : steps) {
    extents += step.extents.size();
    REQUIRE(step.extents.size() + step.holes.size() <= op::kMaxExtentsPerCommit);
    REQUIRE(step.size_bytes <= file.size_bytes);
    for (const Extent& it : step.extents) {
      REQUIRE((it.reserved || it.in_file().end <= blocks_for(step.size_bytes)));
    }
    REQUIRE(step.receipts.size() == (&step == &steps.back() ? 1 : 0));
  }
  REQUIRE(extents == 1200);
  REQUIRE(steps.back().extents.back().file_block == 1200);
  REQUIRE(steps.back().size_bytes == file.size_bytes);
}

}  // namespace covol::test
