#include "tools/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "format/layout.h"
#include "tools/signatures.h"

namespace covol {
namespace {

constexpr std::uint64_t kHeadBytes = 8 * kMiB;
constexpr std::uint64_t kTailBytes = kMiB;

bool is_blank(const Bytes& data) {
  // Each byte equals the one before it, and the first is zero.
  return data.empty() || (data.front() == std::byte{0} &&
                          std::memcmp(data.data(), data.data() + 1, data.size() - 1) == 0);
}

// Blank if there is no label.
Task<Result<Survey>> survey_label(DiskReader& disk) {
  const Result<Label> label = co_await read_label(disk);
  Survey survey;
  if (label.ok()) {
    survey = {"a Covol volume named " + printable(label->name), *label};
  } else if (label.is(Errc::kCorrupt)) {
    survey.contents = "a Covol volume with a damaged label";
  } else if (label.is(Errc::kUnsupported)) {
    survey.contents =
        fmt::format("a Covol volume of an unknown format ({})", label.error().message);
  } else if (!label.is(Errc::kNotFound)) {
    co_return label.error();
  }
  co_return survey;
}

Task<Result<DiskEnds>> read_ends(DiskReader& disk, std::uint64_t size_bytes) {
  DiskEnds ends{.size_bytes = size_bytes};
  ends.head.resize(std::min(kHeadBytes, size_bytes));
  ends.tail.resize(std::min(kTailBytes, size_bytes - ends.head.size()));
  Status status = co_await disk.read(DiskOffset{0}, ends.head);
  if (status.ok() && !ends.tail.empty()) {
    status = co_await disk.read(DiskOffset{size_bytes - ends.tail.size()}, ends.tail);
  }
  if (!status.ok()) co_return status.error();
  co_return std::move(ends);
}

}  // namespace

Task<Result<Survey>> survey_lun(Loop& loop, DiskReader& disk, std::uint64_t size_bytes) {
  Result<Survey> survey = Survey{};
  if (size_bytes >= layout::kMinLunBytes) survey = co_await survey_label(disk);
  if (!survey.ok() || !survey->contents.empty()) co_return survey;
  const Result<DiskEnds> ends = co_await read_ends(disk, size_bytes);
  if (!ends.ok()) co_return ends.error();
  if (is_blank(ends->head) && is_blank(ends->tail)) co_return survey;

  std::function<void()> job = [&] {
    survey->contents = name_signature(*ends).value_or("unrecognised data");
  };
  const std::unique_ptr<Worker> worker = loop.make_worker();
  co_await worker->run(std::move(job));
  co_return survey;
}

}  // namespace covol
