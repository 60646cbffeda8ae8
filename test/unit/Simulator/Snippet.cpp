//===- Snippet.cpp - Runs a few hand-written qthread ops ------------------===//

#include "Snippet.h"

#include "QThread/QThread.h"
#include "qgemm/Simulator/Kernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Regex.h"

#include <set>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::sim;

static OwningOpRef<ModuleOp> parse(StringRef text) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<arith::ArithDialect, func::FuncDialect, math::MathDialect,
                      qthread::QThreadDialect, scf::SCFDialect, ub::UBDialect,
                      vector::VectorDialect>();
  return parseSourceString<ModuleOp>(text, &context, "snippet");
}

/// Defines each %c12 and %s12 that `text` may use.
static std::string defineNumbers(StringRef text) {
  std::set<StringRef> numbers{"0", "16"};
  llvm::Regex name("%[cs]([0-9]+)");
  for (SmallVector<StringRef> match; name.match(text, &match);
       text = text.drop_front(match[0].end() - text.begin()))
    numbers.insert(match[1]);
  std::string definitions;
  for (StringRef number : numbers)
    definitions += llvm::formatv("%c{0} = arith.constant {0} : i32 "
                                 "%s{0} = arith.addi %base, %c{0} : i32 ",
                                 number);
  return definitions;
}

/// The body's first line is the first of the text.
static std::string writeKernel(const Snippet &snippet) {
  return llvm::formatv(
      "!map = !qthread.tensor_map<[{0}, {1}], swizzle {2}> "
      "func.func @kernel(%in: i64, %weights: i64, %out: i64, %inMap: !map, "
      "%outMap: !map) attributes {{qthread.launch = #qthread.launch<"
      "threads = {3}, shared_bytes = 32768, cluster_size = {4}, occupancy = 1, "
      "work_rows = 1, work_columns = 1, persistent = true>} {{ "
      "%base = qthread.shared_base {5} "
      "%tid = qthread.read thread_id "
      "%rank = qthread.read cluster_rank "
      "%first = arith.cmpi eq, %tid, %c0 : i32 "
      "%myByte = arith.muli %tid, %c16 : i32 "
      "%mine = arith.addi %base, %myByte : i32 "
      "%myWideByte = arith.extui %myByte : i32 to i64 "
      "%myIn = arith.addi %in, %myWideByte : i64 "
      "%myOut = arith.addi %out, %myWideByte : i64 "
      "{6} {7}\n return }",
      snippet.boxRows, snippet.boxColumns, snippet.swizzle, snippet.threads,
      snippet.clusterSize, defineNumbers(snippet.body),
      snippet.waitsForGrid ? "qthread.grid.wait" : "", snippet.body);
}

std::string Snippet::run(uint64_t seed) {
  OwningOpRef<ModuleOp> module = parse(writeKernel(*this));
  if (!module)
    return "the snippet does not parse";
  llvm::Expected<Kernel> kernel = Kernel::translate(&module->front());
  if (!kernel)
    return llvm::toString(kernel.takeError());

  std::vector<HostBuffer> buffers;
  Launch launch{.parameters = {}, .blocks = clusterSize};
  auto add = [&](const char *name, HostBuffer::Role role, uint8_t *data) {
    uint64_t address = (buffers.size() + 1) << 40;
    buffers.push_back({name, role, address, data, rows, columns, columns});
    launch.parameters.emplace_back(static_cast<int64_t>(address));
    int64_t planeRows = rows / std::max(planes, 1);
    return TensorMap{address,    1,
                     planeRows,  columns,
                     columns,    boxRows,
                     boxColumns, swizzle,
                     planes,     planes > 0 ? planeRows * columns : 0};
  };
  TensorMap inMap = add("in", HostBuffer::Role::Input, in.data());
  add("weights", HostBuffer::Role::Constant, in.data());
  TensorMap outMap = add("out", HostBuffer::Role::Output, out.data());
  launch.parameters.insert(launch.parameters.end(), {inMap, outMap});
  return llvm::toString(
      kernel->run(launch, buffers, seed, [&](Work) { ++reports; }));
}

std::optional<uint64_t> qgemm::sim::fold(const std::string &ops) {
  OwningOpRef<ModuleOp> module = parse(ops);
  SmallVector<OpFoldResult> results;
  if (!module || failed(module->getBody()->back().fold(results)) ||
      results.empty())
    return std::nullopt;
  auto constant = dyn_cast<Attribute>(results.front());
  if (!constant)
    matchPattern(cast<Value>(results.front()), m_Constant(&constant));
  if (auto integer = dyn_cast_if_present<IntegerAttr>(constant))
    return integer.getValue().getZExtValue();
  if (auto real = dyn_cast_if_present<FloatAttr>(constant))
    return real.getValue().bitcastToAPInt().getZExtValue();
  return std::nullopt;
}
