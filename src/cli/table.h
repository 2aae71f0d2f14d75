// Columns for people.
#pragma once

#include <string>
#include <vector>

namespace covol::cli {

class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  // One cell per heading. An empty one shows as "-", and control characters as \xNN.
  void add(std::vector<std::string> cells);
  [[nodiscard]] std::string render() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace covol::cli
