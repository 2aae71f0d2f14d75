#include "cli/rolling_update.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/interruption.h"
#include "cli/ownership_text.h"
#include "cli/shell_words.h"
#include "covol/admin/v1/update.pb.h"
#include "platform/subprocess.h"

namespace covol::cli {
namespace {

using Names = std::vector<std::string>;
using Nodes = Repeated<pb::Node>;

constexpr Duration kDefaultTimeout = std::chrono::minutes(15);
constexpr Duration kPollInterval = std::chrono::milliseconds(250);

const pb::Node* find_node(const Nodes& nodes, const std::string& name) {
  const auto found = std::ranges::find(nodes, name, &pb::Node::name);
  return found == nodes.end() ? nullptr : &*found;
}

Status check_health(const Nodes& nodes) {
  for (const pb::Node& node : nodes) {
    if (!node.healthy()) return Error{Errc::kRefused, sentence_for(node)};
  }
  return {};
}

Status check_known(const Nodes& nodes, const Names& wanted) {
  Names known;
  for (const pb::Node& node : nodes) known.push_back(node.name());
  for (const std::string& name : wanted) {
    if (find_node(nodes, name) != nullptr) continue;
    return Error{Errc::kNotFound,
                 fmt::format("there is no node '{}' (did you mean '{}'?); if that word is part of "
                             "the command, put the command in quotes",
                             name, nearest_name(name, known))};
  }
  return {};
}

// Finds out now what would otherwise stop the update halfway.
Status check_drainable(const Nodes& nodes, const Names& turns) {
  if (nodes.size() == 1) {
    return Error{Errc::kRefused,
                 "a cluster of one node cannot be drained, as no other could own its volumes; "
                 "stop what uses them, and run the command yourself"};
  }
  for (const std::string& name : turns) {
    const auto stands_in = [&](const pb::Node& it) { return it.name() != name && !it.drained(); };
    if (std::ranges::any_of(nodes, stands_in)) continue;
    return Error{Errc::kRefused, fmt::format("{} cannot be drained, as every other node is; end "
                                             "that for one with 'covol node resume'",
                                             name)};
  }
  return {};
}

// The node that serves the calls comes last: its command may end this program too.
Result<Names> plan_turns(const pb::GetStatusResponse& status, const Names& wanted) {
  if (status.cluster().empty()) {
    return Error{Errc::kRefused,
                 fmt::format("{} has no cluster; call a member of one", status.node())};
  }
  if (Status known = check_known(status.nodes(), wanted); !known.ok()) return known.error();
  Names turns;
  for (const pb::Node& node : status.nodes()) {
    if (wanted.empty() || std::ranges::count(wanted, node.name()) != 0) {
      turns.push_back(node.name());
    }
  }
  if (std::erase(turns, status.node()) != 0) turns.push_back(status.node());
  if (Status able = check_drainable(status.nodes(), turns); !able.ok()) return able.error();
  if (Status healthy = check_health(status.nodes()); !healthy.ok()) {
    return healthy.error().within("an update starts only when every node is healthy");
  }
  return turns;
}

class RollingUpdate {
 public:
  explicit RollingUpdate(CommandContext& context)
      : context_(context),
        timeout_(context.given().duration("--timeout").value_or(kDefaultTimeout)) {}

  Status run() {
    if (Status planned = plan(); !planned.ok()) return planned;
    for (pb::NodeUpdate& turn : *report_.mutable_nodes()) {
      const Status updated = update(turn);
      if (!updated.ok()) return with_the_way_on(updated.error(), turn);
    }
    const Status balanced = balance();
    if (balanced.ok()) return {};
    return Error{balanced.error().code,
                 fmt::format("the nodes are updated, but not balanced: {}. To finish, run 'covol "
                             "cluster balance'",
                             balanced.error().message)};
  }

  [[nodiscard]] const pb::UpdateReport& report() const { return report_; }

 private:
  Status plan() {
    const auto status = context_.call<pb::GetStatusResponse>("GetStatus", pb::GetStatusRequest());
    if (!status.ok()) return status.error();
    const Result<Names> turns = plan_turns(*status, context_.given().texts("NODE"));
    if (!turns.ok()) return turns.error();
    for (const std::string& name : *turns) {
      pb::NodeUpdate& turn = *report_.add_nodes();
      turn.set_node(name);
      turn.set_stage(pb::UPDATE_STAGE_PENDING);
      turn.set_drained(find_node(status->nodes(), name)->drained());
    }
    context_.progress(fmt::format("Updating {}.", fmt::join(*turns, ", then ")));
    return {};
  }

  Status update(pb::NodeUpdate& turn) {
    // Another node may have failed since the last turn, and two must not be out at once.
    const Result<pb::Node> before = await_health(turn);
    if (!before.ok()) return before.error();
    turn.set_drained(before->drained());
    if (Status drained = drain(turn); !drained.ok()) return drained;
    if (Status ran = run_command(turn); !ran.ok()) return ran;

    turn.set_stage(pb::UPDATE_STAGE_RECOVERING);
    if (const auto after = await_health(turn); !after.ok()) return after.error();
    if (Status resumed = resume(turn); !resumed.ok()) return resumed;
    turn.set_stage(pb::UPDATE_STAGE_DONE);
    say(turn, turn.drained() ? "updated; it stays drained, as it was" : "updated and resumed");
    return {};
  }

  Status drain(pb::NodeUpdate& turn) {
    if (Status going = check_interruption(); !going.ok()) return going;
    turn.set_stage(pb::UPDATE_STAGE_DRAINING);
    say(turn, "draining");
    pb::DrainNodeRequest request;
    request.set_node(turn.node());
    const auto reply = context_.call<pb::DrainNodeResponse>("DrainNode", request);
    // A refusal changes nothing, but a move that fails leaves the node drained.
    drained_by_update_ = !turn.drained() && (reply.ok() || may_be_drained(turn.node()));
    if (drained_by_update_) turn.set_drained(true);
    if (!reply.ok()) return reply.error();
    *turn.mutable_moves() = reply->moves();
    for (const pb::OwnerChange& move : reply->moves()) {
      say(turn, fmt::format("moved {} to {}", move.volume(), move.to_node()));
    }
    for (const std::string& remark : reply->remarks()) say(turn, remark);
    return {};
  }

  Status run_command(pb::NodeUpdate& turn) {
    if (Status going = check_interruption(); !going.ok()) return going;
    turn.set_stage(pb::UPDATE_STAGE_RUNNING);
    say(turn, "running the command");
    // The command may replace the daemon at the other end.
    context_.disconnect();
    const Status ran =
        run_program({.arguments = {"/bin/sh", "-c", "--", context_.given().text("--exec")},
                     .environment = {{"COVOL_NODE", turn.node()}},
                     .output_to_errors = context_.json()});
    if (ran.ok()) return {};
    return Error{ran.error().code,
                 fmt::format("the command for {} {}", turn.node(), ran.error().message)};
  }

  Status resume(pb::NodeUpdate& turn) {
    if (!drained_by_update_) return {};
    turn.set_stage(pb::UPDATE_STAGE_RESUMING);
    pb::ResumeNodeRequest request;
    request.set_node(turn.node());
    const auto reply = context_.call<pb::ResumeNodeResponse>("ResumeNode", request);
    if (!reply.ok()) return reply.error().within("cannot resume " + turn.node());
    turn.set_drained(false);
    drained_by_update_ = false;
    return {};
  }

  Status balance() {
    if (Status going = check_interruption(); !going.ok()) return going;
    context_.progress("Balancing.");
    const auto reply =
        context_.call<pb::BalanceClusterResponse>("BalanceCluster", pb::BalanceClusterRequest());
    if (!reply.ok()) return reply.error();
    *report_.mutable_balance() = *reply;
    return verdict_of(*reply);
  }

  // Until every node is healthy. No error ends the wait, since the daemon may be restarting.
  Result<pb::Node> await_health(const pb::NodeUpdate& turn) {
    const auto began = std::chrono::steady_clock::now();
    for (bool first = true;; first = false) {
      if (Status going = check_interruption(); !going.ok()) return going.error();
      const auto reply = list_nodes();
      const Status healthy = reply.ok() ? check_health(reply->nodes()) : reply.error();
      if (healthy.ok()) {
        if (const pb::Node* node = find_node(reply->nodes(), turn.node())) return *node;
        return Error{Errc::kNotFound, turn.node() + " has been removed from the cluster"};
      }
      if (std::chrono::steady_clock::now() - began >= timeout_) {
        return Error{Errc::kTimedOut, fmt::format("after {}, {}", format_duration(timeout_),
                                                  healthy.error().message)};
      }
      if (first) {
        say(turn, fmt::format("waiting up to {}, as {}", format_duration(timeout_),
                              healthy.error().message));
      }
      interruption_.sleep(kPollInterval);
    }
  }

  Result<pb::ListNodesResponse> list_nodes() {
    return context_.call<pb::ListNodesResponse>("ListNodes", pb::ListNodesRequest());
  }

  bool may_be_drained(const std::string& name) {
    const auto reply = list_nodes();
    if (!reply.ok()) return true;
    const pb::Node* node = find_node(reply->nodes(), name);
    return node != nullptr && node->drained();
  }

  [[nodiscard]] Status check_interruption() const {
    if (!interruption_.requested()) return {};
    return Error{Errc::kStopped, "the update was interrupted"};
  }

  [[nodiscard]] Error with_the_way_on(const Error& error, const pb::NodeUpdate& turn) const {
    Names rest;
    for (const pb::NodeUpdate& other : report_.nodes()) {
      if (other.stage() < pb::UPDATE_STAGE_RECOVERING) rest.push_back(quote_word(other.node()));
    }
    const std::string resume =
        drained_by_update_ ? fmt::format("'covol node resume {}', then ", quote_word(turn.node()))
                           : "";
    const std::string next = rest.empty() ? "'covol cluster balance'"
                                          : fmt::format("'covol cluster update --exec COMMAND {}'",
                                                        fmt::join(rest, " "));
    const std::string left =
        turn.drained() ? turn.node() + " is left drained" : "The update has left no node drained";
    return {error.code,
            fmt::format("{}. {}. To go on, run {}{}", error.message, left, resume, next)};
  }

  void say(const pb::NodeUpdate& turn, std::string_view text) {
    context_.progress(fmt::format("{}: {}", turn.node(), text));
  }

  CommandContext& context_;
  Duration timeout_;
  Interruption interruption_;
  pb::UpdateReport report_;
  bool drained_by_update_ = false;  // The node whose turn it is, rather than by an administrator.
};

std::string render_update(const pb::UpdateReport& report) {
  return report.has_balance() ? "\n" + render_balance_cluster(report.balance()) : "";
}

}  // namespace

Status update_cluster(CommandContext& context) {
  if (context.given().text("--exec").find_first_not_of(" \t\n") == std::string::npos) {
    return context.wrong_usage("--exec needs a command");
  }
  // A reader of the output that goes away must not strand a drained node.
  std::signal(SIGPIPE, SIG_IGN);
  RollingUpdate update(context);
  const Status updated = update.run();
  pb::UpdateReport report = update.report();
  if (!updated.ok()) report.set_problem(printable(updated.error().message));
  const Status shown = context.show(report, render_update);
  return updated.ok() ? shown : updated;
}

}  // namespace covol::cli
