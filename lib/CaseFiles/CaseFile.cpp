//===- CaseFile.cpp - One operation's operands in a file ------------------===//

#include "qgemm/CaseFiles/CaseFile.h"

#include "CaseReader.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

Expected<Case> qgemm::parseCase(const Safetensors &file, StringRef op) {
  using Describe = Error (*)(CaseReader &);
  static constexpr std::array<std::pair<StringRef, Describe>, 16> operations{
      {{"fp8_block_gemm", describeBlockGemm},
       {"fp8_cast_128x128", describeSquareCast},
       {"fp8_cast_1x128", describeRowCast},
       {"fp8_gemm", describeRowGemm},
       {"fp8_grouped_contiguous", describeContiguousGemm},
       {"fp8_grouped_masked", describeMaskedGemm},
       {"fp8_weight_only", describeFp8WeightOnly},
       {"hqq_int4", describeHqq},
       {"int8_scaled_mm", describeInt8Gemm},
       {"nvfp4_grouped_quant", describeNvfp4},
       {"qserve_w4a8_per_chn", describeQServeChannels},
       {"qserve_w4a8_per_group", describeQServeGroups},
       {"silu_and_mul", describeSiluMul},
       {"silu_mul_fp8_quant", describeSiluMulFp8},
       {"silu_mul_nvfp4_grouped_quant", describeSiluMulNvfp4},
       {"tinygemm_int4", describeTinygemm}}};

  if (op.empty()) {
    auto entry = file.metadata.find("op");
    if (entry == file.metadata.end())
      return makeInputError("the metadata names no 'op'; give one with --op");
    op = entry->second;
  }
  for (auto [name, describe] : operations) {
    if (name != op)
      continue;
    CaseReader reader(file);
    if (Error error = describe(reader))
      return error;
    return reader.copy();
  }
  return makeInputError("operation {0} is not supported; these are: {1}",
                        quote(op), join(make_first_range(operations), ", "));
}

Expected<Case> qgemm::readCase(StringRef path, StringRef op) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = readFile(path);
  if (!buffer)
    return buffer.takeError();
  Expected<Safetensors> file = parseSafetensors((*buffer)->getBuffer());
  Expected<Case> operands = file ? parseCase(*file, op) : file.takeError();
  if (!operands)
    return makeInputError("{0}: {1}", path, toString(operands.takeError()));
  return operands;
}
