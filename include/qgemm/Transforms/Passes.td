//===- Passes.td - From a GEMM to a scheduled kernel ----*- tablegen -*-===//

#ifndef QGEMM_TRANSFORMS_PASSES_TD
#define QGEMM_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class QGemm_Pass<string flag, string root = "::mlir::func::FuncOp">
    : Pass<"qgemm-" # flag, root> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::qgemm::qthread::QThreadDialect", "::qgemm::qtile::QTileDialect"];
}

defvar QGemm_TargetOptions = [
  Option<"arch", "arch", "std::string", "",
         "Replaces the function's `qgemm.arch`, which is sm_90a by default">,
  Option<"capability", "capability", "int", "0",
         "That of the card to choose for, such as 86; 0 for the architecture's own">,
  Option<"multiprocessors", "sms", "int", "0", "That card's SMs; 0 for a typical count">];

def FormMapsPass : QGemm_Pass<"form-maps"> {
  let summary = "Turns elementwise ops of `arith`, `math` and `linalg` into `qgemm.map`";
  let description = [{
    Each result is still rounded to its tensor's type. A map whose result is repeated over
    rows or columns moves into those that use it. `qgemm-fuse` begins with this.
  }];
  let dependentDialects = ["::qgemm::QGemmDialect"];
}

def FusePass : QGemm_Pass<"fuse", "::mlir::ModuleOp"> {
  let summary = "Cuts a function into kernels, and calls them";
  let description = [{
    A GEMM takes its epilogue: the maps, splits, quantiser and reductions of blocks after it.
    The other ops form kernels over rows, which may also reduce whole rows. Either kind can
    reduce an input's short rows on the side. A kernel ends where that leaves the fewest bytes
    to be read again. Every rounding stays where it was. A function that is one kernel already
    is left as it is.
  }];
  let options = [
    Option<"separate", "separate", "bool", "false", "Give each op a kernel of its own">,
    Option<"bareGemms", "bare-gemms", "bool", "false", "Give no GEMM an epilogue">,
    Option<"expectedM", "m", "int64_t", "0",
           "If not 0, leave out an epilogue that the cost model finds slower at this M">]
    # QGemm_TargetOptions;
}

def DropCallersPass : QGemm_Pass<"drop-callers", "::mlir::ModuleOp"> {
  let summary = "Removes functions that only call kernels, since the host does that";
}

def SelectSchedulePass : QGemm_Pass<"select-schedule"> {
  let summary = "Completes a GEMM's schedule by the cost model";
  let description = [{
    Knobs that the `matmul` already has are kept. If no legal schedule agrees
    with them, the pass fails with the reason.
  }];
  let options = [
    Option<"expectedM", "m", "int64_t", "4096",
           "The M to choose for, unless the types fix it; with live_rows, each expert's rows">]
    # QGemm_TargetOptions;
}

def TilePass : QGemm_Pass<"tile"> {
  let summary = "Turns a kernel's ops into a plain loop over tiles";
  let description = [{
    The function becomes a kernel that takes M and its buffers. Each cluster
    takes output tiles in turn, in bands of M that keep L2 warm. For each tile of
    K it copies codes and scales to shared memory and multiplies them, cutting K
    wherever a scale can change.

    The ops after the `matmul` become maps of its fragments. For a quantiser, a reduction of
    blocks or interleaved columns, the tile then passes through shared memory, and is read as
    runs. An input's short rows are reduced into shared memory before the loop over K.

    With experts, only tiles that have live rows are numbered, or multiplied. Without a
    `matmul`, each thread takes runs of 16 values straight from memory.

    Knobs that the schedule leaves out take their plainest value.
  }];
}

def OutlineReorderPass : QGemm_Pass<"outline-reorder", "::mlir::ModuleOp"> {
  let summary = "Moves a kernel's `reorder` into a kernel that runs before it";
  let description = [{
    Every block needs what all blocks reordered, and only the end of a kernel can
    promise that. The two take the same arguments.

    A block copies one row to shared memory, if it fits, and its threads pick their
    columns from there. Several blocks share a long row.
  }];
}

def PlaceScalesPass : QGemm_Pass<"place-scales"> {
  let summary = "Applies scales that do not change along K once, after the sum";
  let description = [{
    This changes rounding: `sum(s * x)` becomes `s * sum(x)`.
  }];
}

def TwoLevelAccumulationPass : QGemm_Pass<"two-level-accumulation"> {
  let summary = "Sums short runs of K on the tensor cores, and those in FP32";
  let description = [{
    Each `mma` becomes, for every `promote` values of K, an `mma` from zero and
    a `promote` that scales it and adds it to the total. This changes rounding:
    the error no longer grows with K. With `promote = 0` nothing changes.
  }];
}

def SplitKPass : QGemm_Pass<"split-k"> {
  let summary = "Shares each tile's K among blocks, and teams of warps";
  let description = [{
    A cluster of `split_k` blocks computes one tile. In each block, `teams` copies
    of the warpgroups take one tile of K each at every step. Each warp's rows have
    an owner, which receives the others' sums in its shared memory, adds them in a
    fixed order and finishes the rows. If a barrier follows the sum, all owners are in
    one team. What is set in shared memory before the sum, the first team sets for all.

    Without clusters, each warp leaves its sums in scratch space, and the last to
    arrive adds them in the order of K. No block waits for another.

    This changes rounding, but the same schedule always gives the same bits. If the loop
    has `qtile.chunk_steps`, each block or team takes one chunk of so many steps, and the
    bits are those of `qgemm-sum-chunks`.
  }];
}

def StageStoresPass : QGemm_Pass<"stage-stores"> {
  let summary = "Writes the output through shared memory, in wide pieces";
  let description = [{
    Each warp rotates through `store_buffers` buffers of its own, so it meets no
    other warp at a barrier, and its stores finish during the next tile. If the buffers
    hold a whole tile of wide fragments, each warpgroup stores its own at once instead.
  }];
}

def SumChunksPass : QGemm_Pass<"sum-chunks"> {
  let summary = "Sums the chunks of a batch-invariant K one after another";
  let description = [{
    A loop that still has `qtile.chunk_steps` goes inside a loop over chunks of so many
    steps. Each chunk is summed from zero, and then added to a total.
  }];
}

def PipelinePass : QGemm_Pass<"pipeline"> {
  let summary = "Lets loads run ahead of their readers, through rings of slots";
  let description = [{
    The loads of one loop body become the `fill` of one ring: `stages` deep in
    the loop over K, and two deep around it. Readers `wait` before their first
    use of a slot and `release` it after their last. The cursor is carried from
    tile to tile, so a ring does not empty between them.
  }];
}

def SkewLoopsPass : QGemm_Pass<"skew-loops"> {
  let summary = "Without TMA, makes each trip load for a later one";
  let description = [{
    All threads share the loads. The loop over K starts all but one of its slots before
    its first trip. Each trip then waits for its own slot, and after that one barrier
    refills the slot that the previous trip read. A load past the last trip is skipped,
    but still counts as a group, so there may be fewer trips than slots.

    Other rings are filled in place, and waited for before their first reader.
  }];
}

def WarpSpecializePass : QGemm_Pass<"warp-specialize"> {
  let summary = "Moves the loads to warps of their own";
  let description = [{
    A warpgroup is added, and gives most of its registers to the others. Its
    warps divide the loads in two ways: TMA or thread by thread, and constant or
    not. Those that load constants start before the previous kernel has ended.
    With `defer_next`, the next kernel may start once a warp has issued its last load.
  }];
}

def PaceLoadsPass : QGemm_Pass<"pace-loads"> {
  let summary = "Asks for the first weights no faster than DRAM delivers them";
  let description = [{
    If every block asks for its whole ring at once, the first slots, the activations and
    the previous kernel's stores all queue behind microseconds of later ones. After a fill
    with a copy that is `among` several streams, its warp waits for its next turn.
    Weights that are not decoded wait only in the ring's first round.
  }];
}

def UnfoldScalesPass : QGemm_Pass<"unfold-scales"> {
  let summary = "Adds a slower loop over K, for weights whose scales do not fold";
  let description = [{
    A loop whose `decode`s may be `wide` becomes a branch between two copies. One folds the scales
    into the codes. The other decodes each block alone, and applies its scale in a `promote`.
    Both read the same slots, so the loads are not affected.
  }];
}

def NarrowTilesPass : QGemm_Pass<"narrow-tiles"> {
  let summary = "Adds narrower loops over K, for tiles that have few live rows";
  let description = [{
    A loop whose sums start from `zero`s with `live` columns becomes a branch between copies of up
    to four widths. A tile takes the narrowest that holds those columns, and pads its sums.
    All read the same slots, so the loads and the epilogue are not affected.
  }];
}

def MergeMmaPass : QGemm_Pass<"merge-mma"> {
  let summary = "Without `wgmma`, joins the GEMMs that share their wide operand";
  let description = [{
    `mma.sync` takes both operands from registers, so one load of the wide tile should
    serve all of a warp's fragments.
  }];
}

def OverlapMmaPass : QGemm_Pass<"overlap-mma"> {
  let summary = "Splits each `mma` into an issue and a wait, with work between";
  let description = [{
    Scales are read, and with several `partials` earlier sums are promoted, while
    the tensor cores run. A slot is released as soon as its last product is
    done. Products that need no promotion stay in flight across the loop.
  }];
}

def LookAheadPass : QGemm_Pass<"look-ahead"> {
  let summary = "Checks for the next slot while the tensor cores are busy";
  let description = [{
    Even a wait that passes at once delays the next product. Each trip peeks at
    the next trip's slot before its last `mma.wait`, and waits only if that slot
    was not yet full.
  }];
}

def PaceStoresPass : QGemm_Pass<"pace-stores"> {
  let summary = "Spreads a tile's stores over the next tile's steps of K";
  let description = [{
    The `write_back`s that end a trip of the loop over tiles move into the next
    trip's loop over K, at even distances, so that loads never queue behind a burst
    of them. The last tile's follow the loop.
  }];
}

def UnrollStepsPass : QGemm_Pass<"unroll-steps"> {
  let summary = "Puts two or four steps of K in each trip, where a step's products are promoted";
  let description = [{
    It takes only loops whose count of trips is a constant multiple of that, in kernels
    that are not swapped and are at most 200 columns wide. Two warpgroups with one product
    each take four steps. Taller tiles take two, unless their weights stream. Those gain
    up to 2%.
  }];
}

def PlanSharedMemoryPass : QGemm_Pass<"plan-shared-memory"> {
  let summary = "Gives tiles and barriers their offsets in shared memory";
  let description = [{
    If they do not all fit, the buffers that split K sends to lie over the tiles
    of the products' wide operand. A cluster's warps then meet before any sends.
  }];
}

#endif // QGEMM_TRANSFORMS_PASSES_TD
