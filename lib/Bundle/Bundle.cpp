//===- Bundle.cpp - Compiled layers in a file -----------------------------===//

#include "qgemm/Bundle/Bundle.h"

#include "Record.h"
#include "Validate.h"

#include <filesystem>
#include <fstream>

using namespace qgemm;
using std::to_string;

/// The version, the length of the fields and their checksum follow it.
static constexpr std::string_view magic = "QGEMMBDL";
static constexpr size_t headerBytes = magic.size() + 3 * sizeof(uint32_t);

/// CRC-32, as in zlib, which the runtime does not link.
static uint32_t getChecksum(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
      uint32_t &remainder = remainders[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320 : 0);
    }
    return remainders;
  }();
  uint32_t sum = ~0U;
  for (char byte : bytes)
    sum = table[static_cast<uint8_t>(sum ^ byte)] ^ sum >> 8;
  return ~sum;
}

static Failure refuseSize() {
  return refuse("a bundle may have at most " +
                to_string(Bundle::maxBytes >> 20) + " MiB");
}

std::string qgemm::sealBundle(std::string_view fields, uint32_t version) {
  std::string file(magic);
  appendWord(file, version);
  appendWord(file, fields.size());
  appendWord(file, getChecksum(fields));
  return file.append(fields);
}

Result<std::string> Bundle::serialize() const {
  std::string fields = RecordWriter::encode(*this);
  if (headerBytes + fields.size() > maxBytes)
    return refuseSize();
  return sealBundle(fields);
}

/// Returns the checksum. `start` is the beginning of a file of `size` bytes.
static Result<uint32_t> checkHeader(std::string_view start, size_t size) {
  if (!start.starts_with(magic))
    return refuse("it is not a bundle");
  if (start.size() < headerBytes)
    return refuse("it is cut short, inside its header");
  start.remove_prefix(magic.size());
  if (uint32_t version = takeWord(start);
      version == 0 || version > Bundle::version)
    return refuse("it has version " + to_string(version) +
                  ", but this release reads versions 1 to " +
                  to_string(Bundle::version));
  if (size_t written = headerBytes + takeWord(start); size != written)
    return refuse(
        std::string(size < written ? "it is cut short" : "it is damaged") +
        ": it has " + to_string(size) + " bytes, and not " +
        to_string(written));
  if (size > Bundle::maxBytes)
    return refuseSize();
  return takeWord(start);
}

template <typename Some>
static Result<Some> decode(std::string_view fields) {
  Some bundle;
  if (std::string fault = RecordReader::decode(fields, bundle); !fault.empty())
    return refuse("it is malformed: its record " + fault);
  return bundle;
}

static Result<Bundle> decodeVersion1(std::string_view fields) {
  Result<BundleVersion1> old = decode<BundleVersion1>(fields);
  if (old.failed())
    return old.getFailure();
  if (std::optional<Bundle> bundle = std::move(*old).convert())
    return std::move(*bundle);
  return refuse(
      "it is malformed: a problem has an impossible size, type or alignment");
}

Result<Bundle> Bundle::parse(std::string_view file) {
  Result<uint32_t> checksum = checkHeader(file, file.size());
  if (checksum.failed())
    return checksum.getFailure();
  std::string_view header = file.substr(magic.size());
  file.remove_prefix(headerBytes);
  if (getChecksum(file) != *checksum)
    return refuse("it is damaged: its checksum is wrong");

  Result<Bundle> bundle =
      takeWord(header) == 1 ? decodeVersion1(file) : decode<Bundle>(file);
  if (bundle.failed())
    return bundle;
  if (std::string flaw = findFlaw(*bundle); !flaw.empty())
    return refuse("it is malformed: " + flaw);
  return bundle;
}

static Result<Bundle> readAndParse(const std::string &path) {
  std::error_code code;
  size_t size = std::filesystem::file_size(path, code);
  if (code)
    return refuse(code.message());
  std::ifstream stream(path, std::ios::binary);
  if (!stream)
    return refuse(std::generic_category().message(errno));
  std::string file;
  auto readUpTo = [&](size_t end) {
    size_t start = file.size();
    file.resize(end);
    stream.read(file.data() + start, static_cast<std::streamsize>(end - start));
    file.resize(start + stream.gcount());
  };
  // The header comes first, as this may be a checkpoint of many gigabytes.
  readUpTo(headerBytes);
  if (Result<uint32_t> header = checkHeader(file, size); header.failed())
    return header.getFailure();
  readUpTo(size);
  return Bundle::parse(file);
}

Result<Bundle> Bundle::read(const std::string &path) {
  Result<Bundle> bundle = readAndParse(path);
  if (bundle.failed())
    return refuse("cannot use the bundle '" + path +
                  "': " + bundle.getFailure().message);
  return bundle;
}
