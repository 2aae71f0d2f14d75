// Another node, as this one reaches it: a line to each of its addresses, and the choice among them.
// Only for the .cpp files of `rpc`, and for one loop.
#pragma once

#include <deque>
#include <set>

#include "cluster/registry.h"
#include "rpc/dialler.h"
#include "rpc/line.h"

namespace covol::rpc {

// Keep it alive until its tasks have ended.
class Neighbour final : Line::Owner {
 public:
  Neighbour(Loop& loop, CallQueue& calls, Dialler& dialler, NodeEntry node,
            std::shared_ptr<grpc::ChannelCredentials> tls);

  [[nodiscard]] const NodeEntry& node() const { return node_; }

  // Until stop(), which also ends the streams.
  Task<> run();
  void stop();

  // Puts the stream on a line, or ends it.
  Task<> place(std::shared_ptr<Stream> stream, Uuid volume, Lane lane);
  // `refused` is set only by an attempt to connect that began during this call.
  Task<Reply> call(Request request, Duration limit);

 private:
  struct Placement {
    std::weak_ptr<Stream> stream;
    const Line* line = nullptr;
    Lane lane{};
    std::size_t turn = 0;  // See rank().

    void end() const;
  };

  std::shared_ptr<grpc::Channel> make_channel(const Line& line) override;
  bool on_found(const Line& line) override;
  void on_down(const Line& line, const Reply& failure) override;
  void on_steady(const Line& line) override;

  [[nodiscard]] bool is_reached() const;
  [[nodiscard]] bool is_answering() const;
  using Grading = Health::Grade (Health::*)() const;
  std::vector<Line*> ranked(std::size_t turn, Grading grade = &Health::grade);
  std::size_t free_turn(Lane lane);
  // Ends early when every line has failed since `asked`.
  Task<> wait_until_reached(TimePoint asked, TimePoint deadline);
  Task<> wait_for_other_lines();
  [[nodiscard]] Reply explain(TimePoint asked) const;

  Loop& loop_;
  CallQueue& calls_;
  Dialler& dialler_;
  const NodeEntry node_;
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::shared_ptr<Condition> changed_;
  std::deque<Line> lines_;
  std::set<const Line*> reported_;  // Those that the log says are down.
  std::vector<Placement> placements_;
  TimePoint reached_at_;  // When a line last came up while none was.
  bool stopped_ = false;
};

}  // namespace covol::rpc
