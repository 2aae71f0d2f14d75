// A cluster disk on offer to clients. Create and call it on its loop.
#pragma once

#include <vector>

#include "frontend/block/export.h"
#include "runtime/sync.h"

namespace covol {

// After drain(), it leaves the device alone, and may be destroyed on any thread.
class DiskExport final : public Export {
 public:
  DiskExport(Loop& loop, BlockDevice& device, std::uint64_t size_bytes)
      : device_(device), shape_{.size_bytes = size_bytes, .thin = false}, changed_(loop) {}

  Task<Result<DiskShape>> describe() override;
  Task<Result<std::unique_ptr<AttachedDisk>>> attach(Tether tether) override;
  void freeze() override;

  [[nodiscard]] std::size_t clients() const { return visitors_.size(); }
  // Gives clients that are just leaving a moment to do so.
  Task<> wait_for_departures(Duration limit);
  // Expels the clients, and admits no more.
  void shut();
  // After shut(). It waits for the clients' calls, so make the device fail those first.
  Task<> drain();

 private:
  class Visitor;

  [[nodiscard]] Status check_admits() const;

  BlockDevice& device_;
  const DiskShape shape_;
  std::vector<Visitor*> visitors_;
  std::size_t arriving_ = 0;
  bool shut_ = false;
  Condition changed_;
};

}  // namespace covol
