#include "runtime/frames.h"

#include <algorithm>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "support/catch.h"

namespace covol::test {
namespace {

TEST_CASE("frames of any size keep their contents, whichever thread frees their neighbours") {
  std::mt19937 random(1);
  std::vector<std::span<std::uint8_t>> frames;
  const auto mark_of = [](std::span<std::uint8_t> frame) { return frame.size() % 251; };
  bool intact = true;
  const auto churn = [&] {
    for (int step = 0; step < 5000; ++step) {
      const std::size_t bytes = 16 + random() % 5000;
      const auto frame =
          frames.emplace_back(static_cast<std::uint8_t*>(allocate_frame(bytes)), bytes);
      std::ranges::fill(frame, mark_of(frame));
      while (!frames.empty() && random() % 2 == 0) {
        std::swap(frames[random() % frames.size()], frames.back());
        const std::span<std::uint8_t> old = frames.back();
        intact = intact && std::ranges::count(old, mark_of(old)) == std::ssize(old);
        free_frame(old.data(), old.size());
        frames.pop_back();
      }
    }
  };
  churn();
  std::thread(churn).join();
  churn();
  for (const std::span<std::uint8_t> frame : frames) free_frame(frame.data(), frame.size());
  CHECK(intact);
}

}  // namespace
}  // namespace covol::test
