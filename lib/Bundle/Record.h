//===- Record.h - Structs as named fields -----------------------*- C++ -*-===//
//
// A record is a run of fields in any order. A field is a key and a value, each
// after its length in 32 bits. A list repeats its key.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_BUNDLE_RECORD_H
#define QGEMM_LIB_BUNDLE_RECORD_H

#include "Fields.h"

#include <bit>
#include <charconv>
#include <limits>

namespace qgemm {

void appendWord(std::string &bytes, uint32_t word);
/// `bytes` has at least four.
uint32_t takeWord(std::string_view &bytes);

class RecordWriter {
public:
  template <typename T>
  static std::string encode(const T &value) {
    if constexpr (std::same_as<T, std::string>) {
      return value;
    } else if constexpr (std::same_as<T, float>) {
      return encode(std::bit_cast<uint32_t>(value));
    } else if constexpr (std::integral<T>) {
      return std::to_string(value);
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(fields::getWord(value));
    } else {
      RecordWriter writer;
      fields::describe(writer, value);
      return std::move(writer.bytes);
    }
  }

  template <typename T>
  void operator()(std::string_view key, const T &value) {
    if constexpr (requires { *value; }) {
      if (value)
        append(key, encode(*value));
    } else {
      append(key, encode(value));
    }
  }
  template <typename T>
  void operator()(std::string_view key, const std::vector<T> &values) {
    for (const T &value : values)
      append(key, encode(value));
  }
  void ifThere(std::string_view key, const auto &value) { (*this)(key, value); }

  void unlessZero(std::string_view key, std::integral auto value) {
    if (value != 0)
      append(key, encode(value));
  }

private:
  void append(std::string_view key, std::string_view value);

  std::string bytes;
};

class RecordReader {
public:
  /// Returns the first fault, or nothing.
  template <typename T>
  static std::string decode(std::string_view bytes, T &value, int depth = 0) {
    if constexpr (std::same_as<T, std::string>) {
      value = bytes;
      return {};
    } else if constexpr (std::same_as<T, float>) {
      uint32_t bits = 0;
      std::string fault = decode(bytes, bits);
      value = std::bit_cast<float>(bits);
      return fault;
    } else if constexpr (std::same_as<T, bool>) {
      value = bytes == "1";
      return value || bytes == "0" ? "" : "is neither 0 nor 1";
    } else if constexpr (std::integral<T>) {
      const char *last = std::to_address(bytes.end());
      auto [end, code] =
          std::from_chars(std::to_address(bytes.begin()), last, value);
      return code == std::errc() && end == last ? "" : "is no number in range";
    } else if constexpr (std::same_as<T, Operand>) {
      std::optional<Operand> found = findOperand(bytes);
      value = found.value_or(Operand::A);
      return found ? "" : "has a value that this release does not know";
    } else if constexpr (std::is_enum_v<T>) {
      for (int code = 0; code <= std::numeric_limits<uint8_t>::max(); ++code)
        if (value = static_cast<T>(code);
            !bytes.empty() && fields::getWord(value) == bytes)
          return {};
      return "has a value that this release does not know";
    } else {
      RecordReader reader(bytes, depth);
      fields::describe(reader, value);
      return reader.finish();
    }
  }

  template <typename T>
  void operator()(std::string_view key, T &value) {
    if (std::optional<std::string_view> bytes = take(key))
      read(key, *bytes, value);
    else if (fault.empty())
      fault = "has no '" + std::string(key) + "'";
  }
  template <typename T>
  void operator()(std::string_view key, std::optional<T> &value) {
    if (std::optional<std::string_view> bytes = take(key))
      read(key, *bytes, value.emplace(T{}));
  }
  template <typename T>
  void operator()(std::string_view key, std::shared_ptr<const T> &value) {
    std::optional<T> found;
    (*this)(key, found);
    if (found)
      value = std::make_shared<T>(std::move(*found));
  }
  template <typename T>
  void operator()(std::string_view key, std::vector<T> &values) {
    for (Field &field : unread)
      if (fault.empty() && field.key == key)
        read(key, field.value, values.emplace_back());
    std::erase_if(unread, [&](const Field &field) { return field.key == key; });
  }
  void unlessZero(std::string_view key, std::integral auto &value) {
    ifThere(key, value);
  }

  void ifThere(std::string_view key, auto &value) {
    if (std::optional<std::string_view> bytes = take(key))
      read(key, *bytes, value);
  }

private:
  struct Field {
    std::string_view key;
    std::string_view value;
  };

  RecordReader(std::string_view bytes, int depth);
  /// Nothing after a fault.
  std::optional<std::string_view> take(std::string_view key);
  std::string finish() const;

  template <typename T>
  void read(std::string_view key, std::string_view bytes, T &value) {
    if (std::string inner = decode(bytes, value, depth + 1); !inner.empty())
      fault = "'" + std::string(key) + "' " + inner;
  }

  int depth;
  std::vector<Field> unread;
  std::string fault;
};

} // namespace qgemm

#endif // QGEMM_LIB_BUNDLE_RECORD_H
