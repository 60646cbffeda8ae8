//===- Listing.cpp - A checkpoint's layers and their schemes --------------===//

#include "Listing.h"

#include "Report.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

/// The scheme of which `problem` is a variant.
static StringRef findNearestScheme(const Problem &problem) {
  auto getKind = [](ElementType type) {
    return std::pair(getBitWidth(type), isInteger(type));
  };
  auto hasGroups = [](const Format &format) {
    return format.scale && !format.scale->blocking.columns.isWhole();
  };
  auto isMx = [](const Format &format) {
    return format.scale && format.scale->type == ElementType::E8M0 &&
           format.scale->blocking.rows.size == 1;
  };
  return std::ranges::max_element(
             getSchemes(), {},
             [&](const Scheme &scheme) {
               Format b = scheme.b.value_or(Format());
               return std::array{
                   scheme.hasGemm(),
                   getKind(scheme.a.codes) == getKind(problem.a.codes),
                   getKind(b.codes) == getKind(problem.b.codes),
                   isMx(b) == isMx(problem.b),
                   hasGroups(b) == hasGroups(problem.b),
                   b.outerScale.has_value() == problem.b.outerScale.has_value(),
                   b.codes == problem.b.codes};
             })
      ->name;
}

/// Without the layer's name, which its line has already.
static std::string getReason(const ListedLayer &listed) {
  StringRef reason = listed.refusal;
  reason.consume_front("layer " + quote(listed.name) + ": ");
  return escapeControls(reason.trim());
}

static std::string formatText(ArrayRef<ListedLayer> layers) {
  constexpr size_t widest = 80;
  size_t width = 0;
  for (const ListedLayer &listed : layers)
    width = std::clamp(listed.name.size(), width, widest);
  std::string text;
  raw_string_ostream stream(text);
  for (const ListedLayer &listed : layers) {
    stream << left_justify(escapeControls(listed.name), width) << "  ";
    if (!listed.layer) {
      stream << "unsupported: " << getReason(listed) << '\n';
      continue;
    }
    const Problem &gemm = listed.layer->gemm;
    stream << formatv("{0,-9}  N = {1}, K = {2}", findNearestScheme(gemm),
                      gemm.n, gemm.k);
    if (listed.layer->storedExperts != 0)
      stream << ", " << listed.layer->storedExperts << " experts";
    stream << (gemm.bias ? ", bias; " : "; ") << describeFormats(gemm) << '\n';
  }
  return text;
}

static std::string formatJson(ArrayRef<ListedLayer> layers) {
  json::Array entries;
  for (const ListedLayer &listed : layers) {
    json::Object entry{{"name", listed.name},
                       {"supported", listed.layer.has_value()}};
    if (const std::optional<CheckpointLayer> &layer = listed.layer) {
      entry["scheme"] = findNearestScheme(layer->gemm);
      entry["n"] = layer->gemm.n;
      entry["k"] = layer->gemm.k;
      entry["experts"] = layer->storedExperts;
      entry["bias"] = layer->gemm.bias.has_value();
      entry["formats"] = describeFormats(layer->gemm);
    } else {
      entry["reason"] = getReason(listed);
    }
    entries.push_back(std::move(entry));
  }
  std::string text = formatv(
      "{0:2}\n", json::Value(json::Object{{"layers", std::move(entries)}}));
  // JSON itself escapes only C0.
  return join(map_range(split(text, '\n'), escapeControls), "\n");
}

Error qgemm::printListing(ArrayRef<ListedLayer> layers, bool asJson) {
  if (Error error =
          writeFile("-", {asJson ? formatJson(layers) : formatText(layers)}))
    return error;
  const auto *refused =
      find_if(layers, [](const ListedLayer &listed) { return !listed.layer; });
  if (refused == layers.end() || any_of(layers, [](const ListedLayer &listed) {
        return listed.layer.has_value();
      }))
    return Error::success();
  return makeInputError("no layer can run; {0}: {1}", quote(refused->name),
                        getReason(*refused));
}
