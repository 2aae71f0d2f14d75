// Catch2, version 2 or 3, and assertions on results.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <string_view>

#include "base/result.h"

namespace covol::test {

// "ok" or the error's message, so that a failing assertion shows the cause.
template <typename R>
std::string outcome(const R& result) {
  return result.ok() ? "ok" : "error: " + result.error().message;
}

// The value of a result that must be a success.
template <typename T>
T value_of(Result<T> result) {
  REQUIRE(outcome(result) == "ok");
  return std::move(*result);
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace covol::test

#define REQUIRE_OK(...) REQUIRE(::covol::test::outcome(__VA_ARGS__) == "ok")
