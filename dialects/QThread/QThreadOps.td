//===- QThreadOps.td - Ops that one thread executes --------*- tablegen -*-===//

#ifndef QTHREAD_OPS_TD
#define QTHREAD_OPS_TD

include "QThreadBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class QThread_Op<string mnemonic, list<Trait> traits = []>
    : Op<QThread_Dialect, mnemonic, traits>;

// An op with no operands, results or attributes.
class QThread_BareOp<string mnemonic> : QThread_Op<mnemonic> {
  let assemblyFormat = "attr-dict";
}

def QThread_Address : AnyTypeOf<[I32, I64], "shared (i32) or global (i64) address">;
def QThread_Registers : FixedVectorOfRankAndType<[1], [F32, I32]>;
def QThread_MatrixOperand : AnyTypeOf<[I64, FixedVectorOfLengthAndType<[4], [I32]>],
                                      "a descriptor (i64) or four registers">;
defvar QThread_Count = ConfinedAttr<I32Attr, [IntNonNegative]>;

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

def QThread_ReadOp : QThread_Op<"read", [Pure]> {
  let summary = "Reads a special register";
  let description = [{
    Blocks and the grid are one-dimensional. A launch without clusters has one
    block in each.
  }];
  let arguments = (ins QThread_RegisterAttr:$source);
  let results = (outs I32:$result);
  let assemblyFormat = "$source attr-dict";
}

def QThread_SharedBaseOp : QThread_Op<"shared_base", [Pure]> {
  let summary = "The address of the block's shared memory, a multiple of 1024";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def QThread_UniformOp : QThread_Op<"uniform"> {
  let summary = "Gives every lane the value of lane 0 (`shfl.sync.idx`)";
  let description = [{
    This tells `ptxas` that the value can live in a uniform register. The whole
    warp must execute it.
  }];
  let arguments = (ins I32:$value);
  let results = (outs I32:$result);
  let assemblyFormat = "$value attr-dict";
}

def QThread_ShuffleOp : QThread_Op<"shuffle"> {
  let summary = "Gives each lane the value of the lane that it names (`shfl.sync.idx`)";
  let description = [{ The whole warp must execute it. }];
  let arguments = (ins I32:$value, I32:$lane);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `of` $lane attr-dict";
}

def QThread_ReduceOp : QThread_Op<"reduce"> {
  let summary = "Gives every lane the sum or the maximum of all, unsigned (`redux.sync`)";
  let description = [{ The whole warp must execute it. }];
  let arguments = (ins QThread_ReductionAttr:$kind, I32:$value);
  let results = (outs I32:$result);
  let assemblyFormat = "$kind $value attr-dict";
}

def QThread_ElectOp : QThread_Op<"elect"> {
  let summary = "True in one lane of the warp, always the same (`elect.sync`)";
  let description = [{ The whole warp must execute it. }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def QThread_LogicOp : QThread_Op<"lop3", [Pure]> {
  let summary = "Any function of three values, bit by bit";
  let description = [{
    Each bit of the result is bit `4a + 2b + c` of `table`. Written as two `arith`
    ops with constants, it would take two instructions.
  }];
  let arguments = (ins I32:$a, I32:$b, I32:$c,
                       ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<255>]>:$table);
  let results = (outs I32:$result);
  let assemblyFormat = "$a `,` $b `,` $c `table` $table attr-dict";
}

def QThread_PermuteOp : QThread_Op<"prmt", [Pure]> {
  let summary = "Four bytes chosen from eight";
  let description = [{
    `low` and `high` hold bytes 0 to 7. Each of the four lowest nibbles of `selectors` names the
    one for a byte of the result. If the nibble's top bit is set, that byte's sign fills it instead.
  }];
  let arguments = (ins I32:$low, I32:$high, I32:$selectors);
  let results = (outs I32:$result);
  let assemblyFormat = "$low `,` $high `by` $selectors attr-dict";
}

def QThread_DotOp : QThread_Op<"dp2a", [Pure]> {
  let summary = "`addend`, plus two unsigned halves times the two low bytes, or the `high` ones";
  let arguments = (ins I32:$halves, I32:$bytes, I32:$addend, UnitAttr:$high);
  let results = (outs I32:$result);
  let assemblyFormat = "$halves `,` (`high` $high^)? $bytes `,` $addend attr-dict";
}

def QThread_ApproximateOp : QThread_Op<"approximate", [Pure]> {
  let summary = "A special function, to within 2 ulp (`ex2.approx` and the like)";
  let description = [{
    `exp2` and `reciprocal` take subnormal operands and results as zero. Near 1, the error of
    `log2` is 2^-22.
  }];
  let arguments = (ins QThread_FunctionAttr:$function, F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$function $value attr-dict";
}

def QThread_ToFp8Op : QThread_Op<"to_fp8", [Pure]> {
  let summary = "Rounds two values to nearest, saturating (`cvt.rn.satfinite`)";
  let arguments = (ins F32:$low, F32:$high, TypeAttrOf<AnyTypeOf<[F8E4M3FN, F8E5M2]>>:$codeType);
  let results = (outs I16:$result);
  let assemblyFormat = "$low `,` $high `as` $codeType attr-dict";
}

def QThread_SyncOp : QThread_Op<"sync"> {
  let summary = "Waits for the warp, warpgroup, block or cluster";
  let description = [{
    It orders the accesses of threads in a block. Across a cluster it shows only
    the barriers that a `fence mbarrier_init` has published, which spares a slow
    fence of global memory (`barrier.cluster.arrive.relaxed`).
  }];
  let arguments = (ins QThread_ScopeAttr:$scope);
  let assemblyFormat = "$scope attr-dict";
}

def QThread_SyncFirstOp : QThread_Op<"sync_first"> {
  let summary = "As `sync block`, but among the block's first `warps` alone (`bar.sync 1`)";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<32>]>:$warps);
  let assemblyFormat = "$warps attr-dict";
}

def QThread_FenceOp : QThread_Op<"fence"> {
  let summary = "Orders this thread's earlier accesses before others'";
  let description = [{
    `async_proxy` shows its shared-memory writes to TMA and `wgmma`, and finishes
    its reads before TMA may overwrite them.
    `mbarrier_init` shows the barriers that it initialised to the cluster.
  }];
  let arguments = (ins QThread_FenceKindAttr:$kind);
  let assemblyFormat = "$kind attr-dict";
}

def QThread_SetRegistersOp : QThread_Op<"set_registers"> {
  let summary = "Changes the warpgroup's registers per thread (`setmaxnreg`)";
  let description = [{
    An `increase` blocks until other warpgroups have given up enough.
  }];
  let arguments = (ins I32Attr:$count, UnitAttr:$increase);
  let assemblyFormat = "(`increase` $increase^)? $count attr-dict";
  let hasVerifier = 1;
}

def QThread_ClockOp : QThread_Op<"clock"> {
  let summary = "The time in nanoseconds, which wraps around (`%globaltimer_lo`)";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def QThread_SleepOp : QThread_Op<"sleep"> {
  let summary = "Waits until the `clock` is so many nanoseconds past `start`";
  let arguments = (ins I32:$nanoseconds, I32:$start);
  let assemblyFormat = "$nanoseconds `from` $start attr-dict";
}

def QThread_GridWaitOp : QThread_BareOp<"grid.wait"> {
  let summary = "Waits until the previous kernel has finished and flushed";
  let description = [{
    Before it, a thread may read only constant operands, and write no global
    memory (`griddepcontrol.wait`).
  }];
}

def QThread_GridLaunchNextOp : QThread_BareOp<"grid.launch_next"> {
  let summary = "Lets the next kernel start (`griddepcontrol.launch_dependents`)";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def QThread_LoadOp : QThread_Op<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "Loads 1 to 16 bytes from an address aligned to their size";
  let arguments = (ins QThread_Address:$address);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$address attr-dict `:` type($address) `->` type($result)";
  let hasVerifier = 1;
}

def QThread_HintedLoadOp : QThread_Op<"hinted_load", [MemoryEffects<[MemRead]>]> {
  let summary = "Loads 16 aligned bytes of global memory, which leave L2 first if `evict_first`";
  let arguments = (ins I64:$address, I1:$evict_first);
  let results = (outs FixedVectorOfLengthAndType<[4], [I32]>:$result);
  let assemblyFormat = "$address `evict_first` $evict_first attr-dict `:` type($result)";
}

def QThread_StoreOp : QThread_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stores 1 to 16 bytes to an address aligned to their size";
  let arguments = (ins AnyType:$value, QThread_Address:$address);
  let assemblyFormat = "$value `,` $address attr-dict `:` type($value) `,` type($address)";
  let hasVerifier = 1;
}

def QThread_CountOp : QThread_Op<"count"> {
  let summary = "Returns a counter in global memory, and adds one modulo `period` (`atom.inc`)";
  let description = [{
    It releases what the thread is ordered after, and acquires what earlier counts
    released, across the whole GPU.
  }];
  let arguments = (ins I64:$address, ConfinedAttr<I32Attr, [IntPositive]>:$period);
  let results = (outs I32:$result);
  let assemblyFormat = "$address `of` $period attr-dict";
}

def QThread_LoadMatrixOp : QThread_Op<"ldmatrix"> {
  let summary = "The warp loads 1, 2 or 4 matrices of 8 x 8 16-bit elements";
  let description = [{
    Element `j` of the result is the lane's register of matrix `j`. Lane `8j + r`
    gives the address of that matrix's row `r`.
  }];
  let arguments = (ins I32:$address, UnitAttr:$transposed);
  let results = (outs FixedVectorOfLengthAndType<[1, 2, 4], [I32]>:$result);
  let assemblyFormat = "(`transposed` $transposed^)? $address attr-dict `:` type($result)";
}

def QThread_StoreMatrixOp : QThread_Op<"stmatrix"> {
  let summary = "The warp stores 1, 2 or 4 matrices of 8 x 8 16-bit elements";
  let description = [{
    Elements `2j` and `2j + 1` of `values` are the lane's register of matrix
    `j`. Lane `8j + r` gives the address of that matrix's row `r`.
  }];
  let arguments = (ins FixedVectorOfLengthAndType<[2, 4, 8], [F16, BF16]>:$values,
                       I32:$address, UnitAttr:$transposed);
  let assemblyFormat = "(`transposed` $transposed^)? $values `,` $address attr-dict `:` type($values)";
}

def QThread_StoreRemoteOp : QThread_Op<"store_remote"> {
  let summary = "Sends 16 bytes to a block of the cluster (`st.async`)";
  let description = [{
    `address` and `barrier` are taken in block `rank`. The bytes count towards
    that barrier when they have landed.
  }];
  let arguments = (ins FixedVectorOfLengthAndType<[4], [F32, I32]>:$values,
                       I32:$address, I32:$barrier, I32:$rank);
  let assemblyFormat = "$values `,` $address `signal` $barrier `in` $rank attr-dict `:` type($values)";
}

def QThread_CopyAsyncOp : QThread_Op<"cp_async"> {
  let summary = "Starts a copy of 4, 8 or 16 bytes from global to shared memory";
  let description = [{
    Only the first `validBytes` are read; the rest is filled with zeros. Both
    addresses are aligned to `bytes`.
  }];
  let arguments = (ins I64:$source, I32:$destination, I32:$validBytes,
                       ConfinedAttr<I32Attr, [IntIsOneOf<[4, 8, 16]>]>:$bytes);
  let assemblyFormat = "$source `to` $destination `,` $validBytes `of` $bytes attr-dict";
}

def QThread_CopyAsyncArriveOp : QThread_Op<"cp_async.arrive"> {
  let summary = "Arrives at a barrier once this thread's copies have landed";
  let description = [{
    The arrival is one of those that the barrier was initialised to expect
    (`cp.async.mbarrier.arrive.noinc`).
  }];
  let arguments = (ins I32:$barrier);
  let assemblyFormat = "$barrier attr-dict";
}

def QThread_CopyAsyncCommitOp : QThread_BareOp<"cp_async.commit"> {
  let summary = "Closes a group of this thread's copies";
}

def QThread_CopyAsyncWaitGroupOp : QThread_Op<"cp_async.wait_group"> {
  let summary = "Waits until at most `pending` of this thread's groups are unfinished";
  let arguments = (ins QThread_Count:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def QThread_CopyAsyncWaitOp : QThread_BareOp<"cp_async.wait"> {
  let summary = "Waits for all of this thread's copies (`cp.async.wait_all`)";
}

//===----------------------------------------------------------------------===//
// Barriers in shared memory
//===----------------------------------------------------------------------===//

def QThread_BarrierInitOp : QThread_Op<"mbarrier.init"> {
  let summary = "Makes 8 bytes a barrier whose phases take `count` arrivals";
  let arguments = (ins I32:$barrier, ConfinedAttr<I32Attr, [IntPositive]>:$count);
  let assemblyFormat = "$barrier `,` $count attr-dict";
}

def QThread_BarrierArriveOp : QThread_Op<"mbarrier.arrive"> {
  let summary = "Adds `bytes`, less any `missing`, to what the phase waits for, then arrives";
  let arguments = (ins I32:$barrier, DefaultValuedAttr<QThread_Count, "0">:$bytes,
                       Optional<I32>:$missing);
  let assemblyFormat = "$barrier (`expect` $bytes^)? (`less` $missing^)? attr-dict";
}

def QThread_BarrierArriveRemoteOp : QThread_Op<"mbarrier.arrive_remote"> {
  let summary = "Arrives at the barrier at this address in block `rank`";
  let arguments = (ins I32:$barrier, I32:$rank);
  let assemblyFormat = "$barrier `in` $rank attr-dict";
}

def QThread_BarrierWaitOp : QThread_Op<"mbarrier.wait"> {
  let summary = "Waits until the phase of this parity has ended";
  let description = [{
    On a new barrier, parity 1 passes at once. `cluster` acquires what other
    blocks wrote with `store_remote`.
  }];
  let arguments = (ins I32:$barrier, I32:$parity, UnitAttr:$cluster);
  let assemblyFormat = "(`cluster` $cluster^)? $barrier `,` $parity attr-dict";
}

def QThread_BarrierTestOp : QThread_Op<"mbarrier.test"> {
  let summary = "Whether an `mbarrier.wait` would pass now; if so, it counts as one";
  let arguments = (ins I32:$barrier, I32:$parity);
  let results = (outs I1:$result);
  let assemblyFormat = "$barrier `,` $parity attr-dict";
}

//===----------------------------------------------------------------------===//
// Tensor memory accelerator
//===----------------------------------------------------------------------===//

def QThread_TmaPrefetchMapOp : QThread_Op<"tma.prefetch_map"> {
  let summary = "Brings a tensor map into the descriptor cache";
  let arguments = (ins QThread_TensorMapType:$map);
  let assemblyFormat = "$map attr-dict `:` qualified(type($map))";
}

def QThread_TmaLoadOp : QThread_Op<"tma.load"> {
  let summary = "Starts copying a box into shared memory";
  let description = [{
    Elements outside the matrix are zero, and the whole box counts towards
    `barrier`. With a `multicast` mask, data and count go to the same addresses
    in each block whose rank has its bit set. `evict_first` is a hint to L2. A 3-D map
    takes a `plane`.
  }];
  let arguments = (ins QThread_TensorMapType:$map, I32:$row, I32:$column,
                       Optional<I32>:$plane, I32:$destination, I32:$barrier,
                       DefaultValuedAttr<QThread_Count, "0">:$multicast,
                       UnitAttr:$evict_first);
  let assemblyFormat = [{
    $map `[` $row `,` $column `]` (`of` $plane^)? `to` $destination `signal` $barrier
    (`multicast` $multicast^)? attr-dict `:` qualified(type($map))
  }];
}

def QThread_TmaStoreOp : QThread_Op<"tma.store"> {
  let summary = "Starts copying a box to global memory, clipped to the matrix";
  let arguments = (ins I32:$source, QThread_TensorMapType:$map, I32:$row, I32:$column,
                       Optional<I32>:$plane);
  let assemblyFormat = [{
    $source `to` $map `[` $row `,` $column `]` (`of` $plane^)? attr-dict
    `:` qualified(type($map))
  }];
}

def QThread_TmaCommitOp : QThread_BareOp<"tma.commit"> {
  let summary = "Closes a group of this thread's stores";
}

def QThread_TmaWaitOp : QThread_Op<"tma.wait"> {
  let summary = "Waits until at most `pending` groups still read shared memory";
  let arguments = (ins QThread_Count:$pending);
  let assemblyFormat = "$pending attr-dict";
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

def QThread_MmaOp : QThread_Op<"mma", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "The warp adds a 16 x 8 product over 32 bytes of K (`mma.sync`)";
  let description = [{
    `lhs` and the sums lie as in one warp of a `wgmma`, whose types it takes. `rhs` is
    what `ldmatrix` gives for both halves of 8 K-major rows.
  }];
  let arguments = (ins FixedVectorOfLengthAndType<[4], [I32]>:$lhs,
                       FixedVectorOfLengthAndType<[2], [I32]>:$rhs,
                       FixedVectorOfLengthAndType<[4], [F32, I32]>:$accumulator,
                       TypeAttr:$lhsType, TypeAttr:$rhsType);
  let results = (outs FixedVectorOfLengthAndType<[4], [F32, I32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $accumulator attr-dict `as` $lhsType `,` $rhsType
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QThread_WgmmaFenceOp : QThread_BareOp<"wgmma.fence"> {
  let summary = "Orders register accesses before the `wgmma`s that follow";
}

def QThread_WgmmaOp : QThread_Op<"wgmma"> {
  let summary = "The warpgroup starts a 64 x n product over 32 bytes of K";
  let description = [{
    `rhs` is the descriptor of a K-major tile in shared memory. So is `lhs`, unless
    it is the thread's registers, which must stay unchanged until the wait. Each
    thread holds n / 2 results. They are added to `accumulator`, unless there is
    none or the op is to `overwrite` it, which only names the registers to use.

    The operands are both `f16`, both `bf16`, or each an FP8 type, and sum to `f32`.
    Or both are `i8`, signed, and sum to `i32`, which wraps; n is then at most 32, or a
    multiple of 16.

    Until a `wgmma.wait` returns it, the result may only be passed on as the
    accumulator of another `wgmma`.
  }];
  let arguments = (ins QThread_MatrixOperand:$lhs, I64:$rhs,
                       Optional<QThread_Registers>:$accumulator,
                       UnitAttr:$overwrite, TypeAttr:$lhsType, TypeAttr:$rhsType);
  let results = (outs QThread_Registers:$result);
  let assemblyFormat = [{
    $lhs `` custom<RegisterType>(type($lhs)) `,` $rhs (`,` $accumulator^ `:` type($accumulator))?
    (`overwrite` $overwrite^)? attr-dict `as` $lhsType `,` $rhsType `->` type($result)
  }];
  let hasVerifier = 1;
}

def QThread_WgmmaCommitOp : QThread_BareOp<"wgmma.commit"> {
  let summary = "Closes a group of `wgmma`s";
}

def QThread_WgmmaWaitOp : QThread_Op<"wgmma.wait", [
    RangedTypesMatchWith<"results match", "accumulators", "results",
                         "::llvm::to_vector($_self)">]> {
  let summary = "Waits until at most `pending` groups are unfinished";
  let description = [{
    It returns the accumulators that it guards, so that no pass can move a read
    of them above it.
  }];
  let arguments = (ins QThread_Count:$pending, Variadic<QThread_Registers>:$accumulators);
  let results = (outs Variadic<QThread_Registers>:$results);
  let assemblyFormat = "$pending (`,` $accumulators^ `:` type($accumulators))? attr-dict";
}

def QThread_PinOp : QThread_Op<"pin", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Returns its operand, which must have been computed by now";
  let description = [{
    It costs no instruction. Without it LLVM sinks a promotion below the next
    `wgmma`, two partial sums are live at once, and the kernel spills.
  }];
  let arguments = (ins QThread_Registers:$value);
  let results = (outs QThread_Registers:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif // QTHREAD_OPS_TD
