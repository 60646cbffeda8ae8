//===- Record.cpp - Structs as named fields -------------------------------===//

#include "Record.h"

#include <cstring>

using namespace qgemm;

static_assert(std::endian::native == std::endian::little);

void qgemm::appendWord(std::string &bytes, uint32_t word) {
  bytes.append(reinterpret_cast<const char *>(&word), sizeof(word));
}

uint32_t qgemm::takeWord(std::string_view &bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.data(), sizeof(word));
  bytes.remove_prefix(sizeof(word));
  return word;
}

void RecordWriter::append(std::string_view key, std::string_view value) {
  for (std::string_view part : {key, value}) {
    appendWord(bytes, part.size());
    bytes += part;
  }
}

static bool takeSized(std::string_view &bytes, std::string_view &part) {
  if (bytes.size() < sizeof(uint32_t))
    return false;
  uint32_t size = takeWord(bytes);
  part = bytes.substr(0, size);
  bytes.remove_prefix(part.size());
  return part.size() == size;
}

RecordReader::RecordReader(std::string_view bytes, int depth) : depth(depth) {
  constexpr int deepest = 12;
  if (depth > deepest)
    fault = "lies too deep";
  while (fault.empty() && !bytes.empty())
    if (auto &[key, value] = unread.emplace_back();
        !takeSized(bytes, key) || !takeSized(bytes, value))
      fault = "ends inside a field";
}

std::optional<std::string_view> RecordReader::take(std::string_view key) {
  auto found = std::ranges::find(unread, key, &Field::key);
  if (!fault.empty() || found == unread.end())
    return std::nullopt;
  std::string_view value = found->value;
  unread.erase(found);
  return value;
}

std::string RecordReader::finish() const {
  if (fault.empty() && !unread.empty())
    return "has a field that is repeated, or that this release does not know";
  return fault;
}
