// The succession of a node's incarnations on one volume. When one ends, this waits for its last
// users and asks for the next.
#pragma once

#include "client/tenure.h"

namespace covol {

class Tenures {
 public:
  // While one of these lives, the tenure does not count as finished.
  class Use {
   public:
    Use(Tenures& tenures, std::shared_ptr<Tenure> tenure);
    Use(Use&&) = default;
    Use& operator=(Use&&) = delete;
    ~Use();
    Tenure& operator*() const { return *tenure_; }
    Tenure* operator->() const { return tenure_.get(); }
    [[nodiscard]] const std::shared_ptr<Tenure>& shared() const { return tenure_; }

   private:
    Tenures* tenures_;
    std::shared_ptr<Tenure> tenure_;
  };

  Tenures(Loop& loop, std::string volume_name) : name_(std::move(volume_name)), changed_(loop) {}

  // Before run(), which starts with it.
  void inherit(std::shared_ptr<Tenure> tenure) { current_ = std::move(tenure); }
  // Until close(), or until the heartbeat ends.
  Task<> run(Heartbeat& heartbeat, const Journal& journal, MakeTenure make);
  // Makes enter() fail, for good.
  void close();
  [[nodiscard]] bool closed() const { return closed_; }

  void set_file_redirected(bool redirected) { file_redirected_ = redirected; }
  [[nodiscard]] const bool& file_redirected() const { return file_redirected_; }
  // More than one incarnation has ended lately, against this node's will.
  [[nodiscard]] bool keeps_being_evicted() const;

  // Waits for a tenure that is ready, and has not ended.
  Task<Result<Use>> enter();
  // Null between tenures.
  [[nodiscard]] const std::shared_ptr<Tenure>& current() const { return current_; }

  // Runs `action` in the current tenure, and again in the next if it fails with kFenced.
  template <typename Action>
  std::invoke_result_t<Action, Tenure&> retrying(Action action) {
    for (;;) {
      const Result<Use> tenure = co_await enter();
      if (!tenure.ok()) co_return tenure.error();
      auto result = co_await action(**tenure);
      if (!result.is(Errc::kFenced)) co_return result;
    }
  }

 private:
  std::string name_;
  std::shared_ptr<Tenure> current_;
  std::size_t users_ = 0;
  bool closed_ = false;
  bool file_redirected_ = false;
  std::optional<TimePoint> last_ending_;
  std::optional<TimePoint> ending_before_last_;
  Condition changed_;
};

}  // namespace covol
