//===- Safetensors.cpp - The safetensors file format ----------------------===//

#include "qgemm/Support/Safetensors.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;

static constexpr size_t lengthBytes = 8;
/// That of the format's own library.
static constexpr uint64_t maxHeaderBytes = 100'000'000;
static constexpr StringLiteral metadataKey = "__metadata__";

std::string qgemm::quote(StringRef text) {
  constexpr size_t longest = 100;
  std::string quoted;
  raw_string_ostream stream(quoted);
  stream << '\'';
  printEscapedString(text.take_front(longest), stream);
  stream << (text.size() > longest ? "...'" : "'");
  return quoted;
}

std::string qgemm::getDtype(ElementType type) {
  std::string name = StringRef(getName(type)).upper();
  if (isFp8(type) || type == ElementType::E8M0)
    return "F8_" + name;
  return type == ElementType::S8 ? "I8" : name;
}

Expected<ElementType> qgemm::findType(const Tensor &tensor, StringRef name,
                                      ArrayRef<ElementType> allowed) {
  for (ElementType type : allowed)
    if (tensor.dtype == getDtype(type))
      return type;
  return makeInputError("tensor {0} is {1}, but must be {2}", name,
                        quote(tensor.dtype),
                        join(map_range(allowed, getDtype), " or "));
}

std::string qgemm::formatShape(ArrayRef<int64_t> shape) {
  constexpr size_t longest = 8;
  return formatv("[{0}{1}]", iterator_range(shape.take_front(longest)),
                 shape.size() > longest ? ", ..." : "");
}

/// Zero for a type that we do not know.
static uint64_t getElementBytes(StringRef dtype) {
  return StringSwitch<uint64_t>(dtype)
      .Cases({"BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"}, 1)
      .Cases({"U16", "I16", "F16", "BF16"}, 2)
      .Cases({"U32", "I32", "F32"}, 4)
      .Cases({"U64", "I64", "F64"}, 8)
      .Default(0);
}

static std::optional<SmallVector<int64_t, 4>>
getSizes(const json::Object &entry, StringRef key) {
  const json::Array *array = entry.getArray(key);
  if (!array)
    return std::nullopt;
  SmallVector<int64_t, 4> sizes;
  for (const json::Value &value : *array) {
    // Unlike getAsInteger, this never converts from a double.
    std::optional<uint64_t> size = value.getAsUINT64();
    if (!size || *size > uint64_t{INT64_MAX})
      return std::nullopt;
    sizes.push_back(static_cast<int64_t>(*size));
  }
  return sizes;
}

static Expected<Tensor> parseTensor(const json::Value &value, StringRef data) {
  const json::Object *entry = value.getAsObject();
  if (!entry)
    return makeInputError("is not described by an object");
  std::optional<StringRef> dtype = entry->getString("dtype");
  if (!dtype)
    return makeInputError("has no 'dtype'");
  auto shape = getSizes(*entry, "shape");
  if (!shape)
    return makeInputError("has no 'shape' of whole numbers");
  auto offsets = getSizes(*entry, "data_offsets");
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back())
    return makeInputError("has no 'data_offsets' of a start and an end");
  if (static_cast<uint64_t>(offsets->back()) > data.size())
    return makeInputError("ends at byte {0} of {1}: the file is cut short",
                          offsets->back(), data.size());

  StringRef bytes = data.slice(offsets->front(), offsets->back());
  if (uint64_t needed = getElementBytes(*dtype)) {
    for (int64_t size : *shape)
      needed = SaturatingMultiply<uint64_t>(needed, size);
    if (needed != bytes.size())
      return makeInputError("has {0} bytes, which is not what its shape needs",
                            bytes.size());
  }
  return Tensor{dtype->str(), std::move(*shape), bytes};
}

static Error parseMetadata(const json::Value &value, Safetensors &contents) {
  if (value.getAsNull())
    return Error::success();
  const json::Object *entries = value.getAsObject();
  if (!entries)
    return makeInputError("the metadata is not an object");
  for (const auto &[key, entry] : *entries) {
    std::optional<StringRef> text = entry.getAsString();
    if (!text)
      return makeInputError("metadata {0} is not a string", quote(key));
    contents.metadata.emplace(key.str(), *text);
  }
  return Error::success();
}

Expected<Safetensors> qgemm::parseSafetensors(StringRef file) {
  if (isGitLfsPointer(file))
    return makeInputError("this is a Git LFS pointer, not the file itself");
  if (file.size() < lengthBytes)
    return makeInputError("{0} bytes are too few for a safetensors file",
                          file.size());
  uint64_t headerBytes = support::endian::read64le(file.data());
  file = file.drop_front(lengthBytes);
  if (headerBytes > file.size())
    return makeInputError("not a safetensors file, or cut short: its header "
                          "would take {0} bytes of {1}",
                          headerBytes, file.size());
  if (headerBytes > maxHeaderBytes)
    return makeInputError("the header takes {0} bytes; the limit is {1}",
                          headerBytes, maxHeaderBytes);

  StringRef text = file.take_front(headerBytes);
  Expected<json::Object> entries = parseJsonObject(text, "the header");
  if (!entries)
    return entries.takeError();

  Safetensors contents;
  for (const auto &[name, value] : *entries) {
    if (StringRef(name) == metadataKey) {
      if (Error error = parseMetadata(value, contents))
        return error;
      continue;
    }
    Expected<Tensor> tensor = parseTensor(value, file.drop_front(headerBytes));
    if (!tensor)
      return makeInputError("tensor {0} {1}", quote(name),
                            toString(tensor.takeError()));
    contents.tensors.emplace(name.str(), std::move(*tensor));
  }
  return contents;
}

Error qgemm::writeSafetensors(StringRef path, const Safetensors &contents) {
  json::Object entries;
  if (!contents.metadata.empty()) {
    json::Object metadata;
    for (const auto &[key, text] : contents.metadata)
      metadata[key] = text;
    entries[metadataKey] = std::move(metadata);
  }
  size_t offset = 0;
  for (const auto &[name, tensor] : contents.tensors) {
    size_t end = offset + tensor.bytes.size();
    entries[name] = json::Object{{"dtype", tensor.dtype},
                                 {"shape", json::Array(tensor.shape)},
                                 {"data_offsets", json::Array{offset, end}}};
    offset = end;
  }

  std::string header = formatv("{0}", json::Value(std::move(entries)));
  header.resize(alignTo(header.size(), lengthBytes), ' ');
  std::string length(lengthBytes, 0);
  support::endian::write64le(length.data(), header.size());

  SmallVector<StringRef> pieces{length, header};
  for (const auto &[name, tensor] : contents.tensors)
    pieces.push_back(tensor.bytes);
  return writeFile(path, pieces);
}
