//===- LayerNames.cpp - The layers that a name stands for -----------------===//

#include "LayerNames.h"

#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

/// A tensor whose name ends in one of these belongs to a quantised layer. Some
/// are scales, so that a layer is still found when its codes are missing, or
/// are in a layout that must be refused.
static constexpr std::array<StringRef, 14> quantizedSuffixes{
    ".qweight",       ".qzeros",       ".B",
    ".weight_packed", ".weight_scale", ".weight_scale_inv",
    ".weight_shape",  ".W_q",          ".nbits",
    "_proj_blocks",   "_proj_scales",  "_weight.blocks",
    "_weight.scales", ".weight.absmax"};

static StringMap<bool> findLayers(const TensorFiles &files) {
  StringMap<bool> isQuantized;
  for (const auto &[key, tensor] : files.tensors) {
    StringRef name = key;
    if (name.consume_back(".weight")) {
      if (tensor.shape.size() == 2)
        isQuantized[name] |=
            !is_contained({"F16", "BF16", "F32", "F64"}, tensor.dtype);
      continue;
    }
    for (StringRef suffix : quantizedSuffixes)
      if (name.ends_with(suffix)) {
        suffix.consume_front("_proj");
        isQuantized[name.drop_back(suffix.size())] = true;
      }
  }
  return isQuantized;
}

/// The name of an expert's stack, and its number there.
static std::optional<std::pair<std::string, int64_t>>
findStack(StringRef layer) {
  constexpr StringRef word = "experts.";
  size_t at = layer.rfind(word);
  if (at == StringRef::npos)
    return std::nullopt;
  auto [digits, rest] = layer.drop_front(at + word.size()).split('.');
  uint32_t number = 0;
  if (rest.empty() || !to_integer(digits, number, 10) ||
      digits != std::to_string(number))
    return std::nullopt;
  return std::pair{(layer.take_front(at) + word + rest).str(), number};
}

LayerNames::LayerNames(const TensorFiles &files)
    : quantized(findLayers(files)) {
  for (StringRef name : quantized.keys()) {
    layers.push_back(name.str());
    if (auto stack = findStack(name);
        stack && !quantized.contains(stack->first))
      experts[stack->first][stack->second] = name;
    else
      stacked.push_back(name.str());
    if (files.tensors.contains((name + "_blocks").str()) ||
        files.tensors.contains((name + "_weight.blocks").str()))
      stacks.push_back(name.str());
  }
  for (StringRef name : experts.keys())
    for (std::vector<std::string> *list : {&stacks, &stacked})
      list->push_back(name.str());
  for (std::vector<std::string> *list : {&layers, &stacks, &stacked})
    sort(*list, [](StringRef left, StringRef right) {
      return left.compare_numeric(right) < 0;
    });
}

Expected<std::vector<std::string>> LayerNames::split(StringRef name) const {
  if (contains(name))
    return std::vector{name.str()};
  StringRef first = name.split('+').first;
  StringRef parent = first.take_front(first.rfind('.') + 1);
  std::vector<std::string> names;
  for (StringRef word : llvm::split(name.drop_front(parent.size()), '+')) {
    std::string whole = (parent + word).str();
    if (!contains(whole) && contains(word) && word.contains('.'))
      whole = word;
    if (is_contained(names, whole))
      return makeInputError("{0} names {1} twice", quote(name), quote(whole));
    if (contains(whole)) {
      names.push_back(whole);
      continue;
    }
    auto getDistance = [&](StringRef other) {
      return other.edit_distance(StringRef(whole).take_front(256));
    };
    std::vector<StringRef> known(layers.begin(), layers.end());
    append_range(known, stacks);
    return makeInputError(
        "there is no layer {0}; the nearest name is {1}", quote(whole),
        quote(*std::ranges::min_element(known, {}, getDistance)));
  }
  return names;
}

const std::map<int64_t, std::string> *
LayerNames::findExperts(StringRef name) const {
  auto found = experts.find(name);
  return found == experts.end() ? nullptr : &found->second;
}

std::vector<std::string> LayerNames::expand(StringRef name) const {
  std::vector<std::string> names;
  for (const std::string &part :
       expectedToOptional(split(name)).value_or(names)) {
    if (const auto *members = findExperts(part))
      append_range(names, make_second_range(*members));
    else
      names.push_back(part);
  }
  return names;
}
