#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <csignal>
#include <cstdlib>

#include "base/log.h"

int main(int argc, char** argv) {
  using covol::log::Level;
  // Tests provoke many warnings on purpose. COVOL_TEST_LOG=1 shows them all.
  covol::log::set_level(std::getenv("COVOL_TEST_LOG") != nullptr ? Level::kDebug : Level::kError);
  std::signal(SIGPIPE, SIG_IGN);
  return Catch::Session().run(argc, argv);
}
