//===- TileRoute.cpp - A counting sort of slots by expert -----------------===//
//
// A work item is an expert, and one more takes the slots that have none. Its
// block reads every id twice: to count, and then to place its own. So blocks
// never meet, nothing must be zeroed first, and the order repeats. That is a
// few instructions for each slot and expert, beside millions of multiply-adds
// for each slot.
//
//===----------------------------------------------------------------------===//

#include "KernelBuilder.h"
#include "qgemm/Transforms/Kernel.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// The ids that a thread has on their way at once.
static constexpr int batch = 8;

/// So many that all experts' blocks fit a large card at once.
static int countThreads(int64_t experts) {
  constexpr int64_t mostThreads = 512;
  constexpr int64_t perCard = int64_t{1024} * 128;
  return static_cast<int>(
      std::min<int64_t>(mostThreads, perCard / llvm::PowerOf2Ceil(experts)));
}

namespace {

struct RoutedSlot {
  Integer token;
  /// Its expert; E if it has none, and more if its token does not exist.
  Integer key;
  Integer isSkipped;
};

class Router {
public:
  explicit Router(KernelBuilder &builder) : builder(builder) {}
  void emitExpert(Integer expert, Value scratch);

private:
  RoutedSlot load(Integer token);
  /// Carries `state` through the thread's slots.
  ValueRange
  fold(ValueRange state,
       function_ref<void(const RoutedSlot &, MutableArrayRef<Value>)> step);
  void put(Value value, Value result, Integer::Other row, Integer column);

  KernelBuilder &builder;
  RouteOp route = builder.group.route;
  int64_t experts = builder.signature.experts;
  int topK = route.getTopK();
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer choice = thread % topK;
};

} // namespace

RoutedSlot Router::load(Integer token) {
  Integer id(builder, builder.fetch(Operand::Ids, token.min(builder.getM() - 1),
                                    choice));
  if (Value map = route.getExpertMap()) {
    Integer isMapped = id < getColumns(map);
    Integer mapped(
        builder, builder.fetch(Operand::ExpertMap, 0, isMapped.select(id, 0)));
    Integer unmapped =
        id.equals(RouteOp::skipped).select(id, RouteOp::outOfRange);
    id = isMapped.select(mapped, unmapped);
  }
  Integer key = (id < experts).select(id, experts);
  return {token, (token < builder.getM()).select(key, experts + 1),
          id.equals(RouteOp::skipped)};
}

ValueRange Router::fold(
    ValueRange state,
    function_ref<void(const RoutedSlot &, MutableArrayRef<Value>)> step) {
  int height = countThreads(experts) / topK;
  Integer first = thread / topK;
  first = (first < height).select(first, builder.getM());
  auto loop = scf::ForOp::create(builder, first, builder.getM(),
                                 Integer(builder, batch * height), state);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  SmallVector<RoutedSlot> slots;
  for (int index = 0; index < batch; ++index)
    slots.push_back(
        load(Integer(builder, loop.getInductionVar()) + index * height));
  SmallVector<Value> next(loop.getRegionIterArgs());
  for (const RoutedSlot &slot : slots)
    step(slot, next);
  scf::YieldOp::create(builder, next);
  return loop.getResults();
}

void Router::put(Value value, Value result, Integer::Other row,
                 Integer column) {
  Operand operand = builder.group.findOutput(result).value_or(Operand::Out);
  PutOp::create(builder, value, builder.getMatrix(operand),
                column.materialize(row), column);
}

void Router::emitExpert(Integer expert, Value scratch) {
  Value zero = Integer(builder, 0);
  ValueRange counts = fold(
      {zero, zero}, [&](const RoutedSlot &slot, MutableArrayRef<Value> sums) {
        sums[0] = slot.key.equals(expert).widen() + sums[0];
        sums[1] = (slot.key < expert).widen() + sums[1];
      });
  auto own = ScanOp::create(builder, counts[0], scratch);
  Integer start(builder,
                ScanOp::create(builder, counts[1], scratch).getTotal());
  Integer isLive = expert < experts;
  emitIf(builder, isLive & thread.equals(0),
         [&] { put(own.getTotal(), route.getCounts(), 0, expert); });

  fold(Value(start + own.getBefore()), [&](const RoutedSlot &slot,
                                           MutableArrayRef<Value> next) {
    Integer row(builder, next[0]);
    Integer isOwn = slot.key.equals(expert);
    emitIf(builder, isOwn, [&] {
      Integer otherwise = slot.isSkipped.select(
          Integer(builder, RouteOp::skipped), RouteOp::outOfRange);
      put(isLive.select(row, otherwise), route.getPlaces(), slot.token, choice);
      if (Value tokens = route.getTokens()) {
        Integer above = row / topK;
        put(slot.token, tokens, above, row % topK);
      }
    });
    next[0] = row + isOwn.widen();
  });
}

void qgemm::tileRoute(func::FuncOp function, FusionGroup &group) {
  const Architecture &architecture = getArchitecture(function);
  KernelBuilder builder(function, group);
  int threads = countThreads(builder.signature.experts);
  Value scratch =
      AllocOp::create(builder,
                      builder.getType<SharedType>(
                          ArrayRef<int64_t>{1, threads / hardware::warpThreads},
                          builder.getI32Type(), 0),
                      /*offset=*/nullptr);
  Router router(builder);
  joinGrid(builder, architecture);
  builder.emitItems(maxExtent, group.rows.columns, /*band=*/1,
                    [&](Integer /*indexM*/, Integer expert) {
                      router.emitExpert(expert, scratch);
                    });
  LaunchShape{.threads = threads,
              .occupancy = 1024 / threads,
              .workRows = maxExtent,
              .overlaps = architecture.hasDependentLaunch}
      .attachTo(function);
}
