//===- TmaOps.cpp - The tensor memory accelerator -------------------------===//

#include "Ops.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm;
using namespace qgemm::sim;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

static constexpr int chunkBytes = SharedMemory::chunkBytes;
using Chunk = std::array<uint8_t, chunkBytes>;

namespace {

/// One box of a matrix, and the place where it lies in shared memory.
struct Box {
  /// The operands from `mapOperand` on are the map, the row, the column and any
  /// plane.
  Box(const Warp &warp, int lane, size_t mapOperand, size_t addressOperand)
      : map(std::get<TensorMap>(
            warp.block.cluster.grid.launch
                .parameters[warp.getOperand(mapOperand, lane)])),
        row(static_cast<int32_t>(warp.getOperand(mapOperand + 1, lane))),
        column(static_cast<int32_t>(warp.getOperand(mapOperand + 2, lane))),
        hasPlane(warp.getInstruction().flag),
        plane(hasPlane
                  ? static_cast<int32_t>(warp.getOperand(mapOperand + 3, lane))
                  : 0),
        offset(warp.block.toOffset(warp.getOperand(addressOperand, lane))) {}

  int getRowBytes() const { return map.boxColumns * map.elementBytes; }
  Error check(const Site &site) const;

  /// Calls `visit` for each 16 bytes with their shared offset, their global
  /// address, and how many of them are inside the matrix.
  template <typename Visitor>
  Error forEachChunk(Visitor visit) const {
    uint32_t unswizzled = offset;
    bool strayPlane = hasPlane && (plane < 0 || plane >= map.planes);
    uint64_t origin =
        map.address + plane * static_cast<uint64_t>(map.planeStride);
    for (int64_t y = row; y < row + map.boxRows; ++y) {
      for (int step = 0; step < getRowBytes(); step += chunkBytes) {
        int64_t x = column * map.elementBytes + step;
        bool outside = strayPlane || y < 0 || y >= map.rows || x < 0;
        int64_t inside =
            outside ? 0
                    : std::clamp<int64_t>(map.columns * map.elementBytes - x, 0,
                                          chunkBytes);
        if (Error error = visit(swizzle(unswizzled, map.swizzle),
                                origin + y * map.rowStride + x, inside))
          return error;
        unswizzled += chunkBytes;
      }
    }
    return Error::success();
  }

  const TensorMap &map;
  int64_t row;
  int64_t column;
  bool hasPlane;
  int64_t plane;
  uint32_t offset;
};

} // namespace

Error Box::check(const Site &site) const {
  if (map.address % chunkBytes != 0 || map.rowStride % chunkBytes != 0 ||
      getRowBytes() % chunkBytes != 0)
    return site.fault(
        FaultKind::Misaligned,
        formatv("a tensor map's address ({0:x}), row stride ({1}) and box "
                "width ({2} bytes) must be multiples of 16",
                map.address, map.rowStride, getRowBytes()));
  if (hasPlane != (map.planes > 0))
    return site.fault(FaultKind::Undefined,
                      hasPlane ? "a 2-D tensor map is given a plane"
                               : "a 3-D tensor map is given no plane");
  if (map.planeStride % chunkBytes != 0)
    return site.fault(
        FaultKind::Misaligned,
        formatv("a tensor map's plane stride ({0}) must be a multiple of 16",
                map.planeStride));
  if (map.swizzle != 0 && map.swizzle != getRowBytes())
    return site.fault(FaultKind::Unmodelled,
                      formatv("a box {0} bytes wide with a swizzle of {1}",
                              getRowBytes(), map.swizzle));
  if (column * map.elementBytes % chunkBytes != 0)
    return site.fault(
        FaultKind::Misaligned,
        formatv("the box starts at byte {0} of a row, not at a multiple of 16",
                column * map.elementBytes));
  if (offset % 128 != 0)
    return site.fault(
        FaultKind::Misaligned,
        formatv("the box is at shared byte {0}, not at a multiple of 128",
                offset - SharedMemory::firstOffset));
  return Error::success();
}

static Error loadBox(Warp &warp, int lane, const Box &box, uint64_t rank) {
  AccessRef access = warp.startAccess(Access::Proxy::Async, onlyLane(lane));
  Accessor accessor{access, warp.knowledge, onlyLane(lane)};
  if (Error error = box.check(access->site))
    return error;
  Expected<Block &> target = findBlock(warp, access->site, rank);
  if (!target)
    return target.takeError();

  const GlobalMemory &global = warp.block.cluster.grid.memory;
  if (Error error = box.forEachChunk(
          [&](uint32_t offset, uint64_t address, size_t inside) {
            Chunk chunk{};
            if (inside > 0)
              if (Error error =
                      global.read(accessor, address, {chunk.data(), inside}))
                return error;
            return target->memory.write(accessor, offset, chunk);
          }))
    return error;
  // Bytes of ones are NaN in every type of float, so any use of them shows.
  Chunk undefined;
  undefined.fill(UINT8_MAX);
  for (int at = box.map.boxRows * box.getRowBytes();
       at < (box.map.boxRows + box.map.skippedRows) * box.getRowBytes();
       at += chunkBytes)
    if (Error error =
            target->memory.write(accessor, box.offset + at, undefined))
      return error;
  return sendSignal(
             warp, accessor, *target,
             warp.registers[warp.getInstruction().operands.back()][lane],
             {.deliveredBytes = int64_t{box.map.boxRows} * box.getRowBytes()})
      .takeError();
}

Error qgemm::sim::executeTmaLoad(Warp &warp) {
  auto multicast = static_cast<Lanes>(warp.getInstruction().value);
  for (int lane : listLanes(warp.active)) {
    Box box(warp, lane, /*mapOperand=*/0,
            /*addressOperand=*/warp.getInstruction().operands.size() - 2);
    for (int rank :
         listLanes(multicast != 0 ? multicast : 1U << warp.block.rank))
      if (Error error = loadBox(warp, lane, box, rank))
        return error;
  }
  return Error::success();
}

static Error storeBox(Warp &warp, int lane) {
  AccessRef access = warp.startAccess(Access::Proxy::Async, onlyLane(lane));
  Accessor accessor{access, warp.knowledge, onlyLane(lane)};
  warp.tmaStores[lane].add(access);
  Box box(warp, lane, /*mapOperand=*/1, /*addressOperand=*/0);
  if (Error error = box.check(access->site))
    return error;
  if (box.row < 0 || box.column < 0 || box.plane < 0)
    return access->site.fault(FaultKind::OutOfBounds,
                              "a stored box cannot start before the matrix");

  return box.forEachChunk(
      [&](uint32_t offset, uint64_t address, size_t inside) -> Error {
        if (inside == 0)
          return Error::success();
        Chunk chunk;
        if (Error error = warp.block.memory.read(accessor, offset, chunk))
          return error;
        return warp.block.cluster.grid.memory.write(accessor, address,
                                                    {chunk.data(), inside});
      });
}

Error qgemm::sim::executeTmaStore(Warp &warp) {
  for (int lane : listLanes(warp.active))
    if (Error error = storeBox(warp, lane))
      return error;
  return Error::success();
}

void qgemm::sim::executeTmaCommit(Warp &warp) {
  for (int lane : listLanes(warp.active))
    warp.tmaStores[lane].commit();
}

void qgemm::sim::executeTmaWait(Warp &warp) {
  for (int lane : listLanes(warp.active))
    warp.tmaStores[lane].wait(warp.getInstruction().value, &Access::threadTime,
                              warp.knowledge.getTime());
}
