//===- QTileOps.td - Ops on tiles --------------------------*- tablegen -*-===//

#ifndef QTILE_OPS_TD
#define QTILE_OPS_TD

include "QTileBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class QTile_Op<string mnemonic, list<Trait> traits = []>
    : Op<QTile_Dialect, mnemonic, traits>;

// An op that reserves shared memory, at an `offset` once that is planned.
class QTile_AllocatingOp<string mnemonic>
    : QTile_Op<mnemonic, [MemoryEffects<[MemAlloc]>]>;

defvar QTile_Count = ConfinedAttr<I32Attr, [IntNonNegative]>;
defvar QTile_Size = ConfinedAttr<I32Attr, [IntPositive]>;

def QTile_WarpOp : QTile_Op<"warp", [Pure]> {
  let summary = "The index of the executing warp in its block";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

def QTile_AllocOp : QTile_AllocatingOp<"alloc"> {
  let summary = "Reserves shared memory for the rest of the kernel";
  let arguments = (ins OptionalAttr<QTile_Count>:$offset);
  let results = (outs QTile_SharedType:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` type($result)";
}

def QTile_ViewOp : QTile_Op<"view", [Pure,
    TypesMatchWith<"the result is a tile of the array", "array", "result",
                   "::llvm::cast<SharedType>($_self).getTile()">]> {
  let summary = "One tile of an array";
  let arguments = (ins QTile_SharedType:$array, I32:$index);
  let results = (outs QTile_SharedType:$result);
  let assemblyFormat = "$array `[` $index `]` attr-dict `:` type($array)";
}

def QTile_CopyOp : QTile_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Copies a box of a matrix, with zeros outside the matrix";
  let description = [{
    `alignment` bytes divide the address of each of the box's rows. From 16, TMA
    makes a ring's copy; otherwise threads do. With `multicast`, both blocks of a pair
    copy the same box, so each fetches half for both. `stream` says that the
    data will not be read again.

    With `partial`, the matrix has M rows, `row` is a multiple of the box's, and rows past the last
    are left undefined, unless `clears` is true. TMA takes longer to fill a row with zeros than to load it.

    With `tokens`, row `r` of M is the source's row `tokens[r / k, r % k]`, or the nearest that exists.
    Threads then make the copy.

    `streams` asks for the copy to be paced: so many output tiles are reading the matrix at once.
  }];
  let arguments = (ins QTile_Matrix:$source, I32:$row, I32:$column,
                       QTile_Tile:$destination, QTile_Size:$alignment,
                       UnitAttr:$multicast, UnitAttr:$stream, UnitAttr:$partial,
                       Optional<I1>:$clears, Optional<I32>:$streams,
                       Optional<QTile_Matrix>:$tokens);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` `to` $destination `align` $alignment
    (`multicast` $multicast^)? (`stream` $stream^)? (`partial` $partial^)?
    (`clears` $clears^)? (`among` $streams^)? (`tokens` `(` $tokens^ `:` type($tokens) `)`)?
    attr-dict `:` type($source) `,` type($destination)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$source, "::mlir::Value":$row, "::mlir::Value":$column,
                   "::mlir::Value":$destination, "uint32_t":$alignment), [{
      build($_builder, $_state, source, row, column, destination, alignment,
            /*multicast=*/false, /*stream=*/false, /*partial=*/false, /*clears=*/nullptr,
            /*streams=*/nullptr, /*tokens=*/nullptr);
    }]>];
  let extraClassDeclaration = [{
    bool usesTma() { return getAlignment() >= 16 && !getTokens(); }
  }];
  let hasVerifier = 1;
}

def QTile_GuardOp : QTile_Op<"guard"> {
  let summary = "Waits for the previous kernel, if the launch cannot vouch for the constants";
  let assemblyFormat = "attr-dict";
}

def QTile_BridgeOp : QTile_Op<"bridge"> {
  let summary = "Lets the next kernel start before the previous has ended, if the launch allows";
  let assemblyFormat = "attr-dict";
}

def QTile_PaceOp : QTile_Op<"pace"> {
  let summary = "Waits until DRAM could have delivered `kibibytes`, from a `qthread.clock`";
  let arguments = (ins I32:$kibibytes, I32:$start);
  let assemblyFormat = "$kibibytes `from` $start attr-dict";
}

def QTile_GatherOp : QTile_Op<"gather"> {
  let summary = "Collects the scales of a tile of a blocked matrix";
  let description = [{
    `destination[j, i]` is the scale of the matrix's element
    `(row + i * rowStep, column + j * columnStep)`, or of the nearest element
    that exists. The steps are chosen so that a tile needs the same entries
    wherever it falls among the blocks. With an `order`, for column-major values of
    single rows, row `r` stands for row `order[r]`.
  }];
  let arguments = (ins QTile_Matrix:$source, I32:$row, I32:$column,
                       QTile_Tile:$destination, QTile_BlockAttr:$block,
                       QTile_Size:$rowStep, QTile_Size:$columnStep,
                       Optional<QTile_Matrix>:$order);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` `to` $destination `per` $block
    `step` `[` $rowStep `,` $columnStep `]`
    (`order` `(` $order^ `:` type($order) `)`)? attr-dict
    `:` type($source) `,` type($destination)
  }];
  let hasVerifier = 1;
}

def QTile_StartLoadsOp : QTile_Op<"start_loads", [SingleBlock, NoTerminator,
                                                  NoRegionArguments]> {
  let summary = "All of the block's threads start their share of some loads";
  let description = [{ The loads join each thread's next `qthread.cp_async.commit`. }];
  let regions = (region SizedRegion<1>:$copies);
  let assemblyFormat = "$copies attr-dict";
  let hasVerifier = 1;
}

def QTile_SpreadOp : QTile_Op<"spread", [AttrSizedOperandSegments,
                                         MemoryEffects<[MemRead]>]> {
  let summary = "Gives each row or column of a fragment its gathered value";
  let description = [{
    `result[i] = source[segment + skip, (first + i) / step]`, where `first` is a
    multiple of 64, and absent for columns. Floats are widened to FP32, and
    signed integers to `i32`. An 8-bit NaN stays one, unless the values are known to be `finite`.

    With `until`, a multiple of `step`, a segment has two values: one for the columns
    before it, and one for the rest.
  }];
  let arguments = (ins QTile_Tile:$source, QTile_Count:$segment, Optional<I32>:$skip,
                       Optional<I32>:$first, QTile_Size:$step, UnitAttr:$finite,
                       Optional<I32>:$until);
  let results = (outs QTile_FragmentType:$result);
  let assemblyFormat = [{
    $source `[` $segment (`+` $skip^)? (`,` $first^)? `]` `step` $step
    (`until` $until^)? (`finite` $finite^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def QTile_TabulateOp : QTile_Op<"tabulate"> {
  let summary = "The block fills a table with the values of every pair of 4-bit codes";
  let description = [{
    Row `a + 16 b` holds those of `a` and `b` as `valueType`, once for each lane, so that lookups
    have no bank conflict. It ends with a barrier.
  }];
  let arguments = (ins QTile_Tile:$table, TypeAttr:$codeType,
                       TypeAttrOf<AnyTypeOf<[F16, BF16]>>:$valueType);
  let assemblyFormat = "$table `with` $codeType `as` $valueType attr-dict `:` type($table)";
  let hasVerifier = 1;
}

def QTile_DecodeOp : QTile_Op<"decode", [AttrSizedOperandSegments,
                                         MemoryEffects<[MemRead]>]> {
  let summary = "Turns codes into the register operand of an `mma`";
  let description = [{
    `result[i, k] = w[row + i, begin + k]`, or `w[begin + k, row + i]` when
    `transposed`, where `w = ((codes - zero) * scale + offset) * outer`.

    16-bit codes are a swizzled tile. Narrower ones are `i64` words in packed
    order, a row for each 16 of `w`'s. Each factor is a tile as `gather` makes it,
    spread evenly over `w`; an integer `zero` is a code in a byte, or under 4 bits the field of that
    byte which its row selects. With a `table` from `tabulate`,
    which `!qgemm.nf4` needs, codes are looked up.

    When the result's type holds every factor exactly, each step rounds to that
    type. Otherwise the steps are in FP32, and only the result is rounded.

    With `shrink`, the result is `w / 2^shrink`. That leaves room to fold the float
    codes' exponent bias into their scale, which saves a multiply for each pair.

    With `saturate`, what overflows becomes the largest finite value. Padding needs that: it
    is decoded as code 0, and then multiplied by zero.

    An 8-bit result is made from 4-bit integers and integer factors, exactly. For `i8`,
    a `scale` is unsigned, an `offset` is signed, and every `w` must fit. `f8E4M3FN`
    takes only a `zero`, and needs `shrink` 9.

    `f8E5M2` is made from `f4E2M1FN` codes in folded order, with at most an `f8E8M0FNU` scale. It is
    exact if each scale is from 2^-13 to 2^13, or its codes are zeros. While `wide` holds, scales
    may be any size, and `qgemm-unfold-scales` must take them out.
  }];
  let arguments = (ins QTile_Tile:$codes, TypeAttr:$codeType, I32:$row,
                       QTile_Count:$begin, UnitAttr:$transposed,
                       DefaultValuedAttr<QTile_Count, "0">:$shrink, UnitAttr:$saturate,
                       Optional<QTile_Tile>:$zero, Optional<QTile_Tile>:$scale,
                       Optional<QTile_Tile>:$offset, Optional<QTile_Tile>:$outer,
                       Optional<I1>:$wide, Optional<QTile_Tile>:$table);
  let results = (outs QTile_OperandType:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $codes `[` $row `]` `k` $begin `as` $codeType
    (`shrink` $shrink^)? (`saturate` $saturate^)?
    (`zero` `(` $zero^ `:` type($zero) `)`)?
    (`scale` `(` $scale^ `:` type($scale) `)`)?
    (`offset` `(` $offset^ `:` type($offset) `)`)?
    (`outer` `(` $outer^ `:` type($outer) `)`)? (`wide` $wide^)?
    (`table` `(` $table^ `:` type($table) `)`)?
    attr-dict `:` type($codes) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The integer 1 is e4m3's least value, 2^-9.
    static constexpr int e4m3Shrink = 9;

    int getCodeBits() { return getBitWidth(*findElementType(getCodeType())); }
    bool isPacked() { return getCodeBits() < 16; }
    bool isFolded() { return ::llvm::isa<::mlir::Float8E5M2Type>(getType().getElementType()); }
    ::qgemm::FragmentOrder getOrder() { return {getCodeBits(), getType().getElementBits()}; }
    /// The rows and columns of `w`.
    std::array<int64_t, 2> getWeightShape();
  }];
  let hasVerifier = 1;
}

def QTile_ZeroOp : QTile_Op<"zero", [Pure]> {
  let summary = "A fragment of zeros";
  let description = [{
    With `live`, it starts a sum of which only so many columns matter. The rest may stay zero.
    `widths` are the counts below the whole that are worth a loop of their own, rising.
  }];
  let arguments = (ins Optional<I32>:$live, OptionalAttr<DenseI32ArrayAttr>:$widths);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "(`live` $live^ `of` $widths)? attr-dict `:` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Type":$type), [{
    build($_builder, $_state, type, /*live=*/nullptr, /*widths=*/nullptr);
  }]>];
  let hasVerifier = 1;
}

def QTile_PadOp : QTile_Op<"pad", [Pure]> {
  let summary = "A fragment, with columns of zeros after its own";
  let arguments = (ins QTile_Accumulator:$value);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `->` type($result)";
  let hasVerifier = 1;
}

def QTile_SplatOp : QTile_Op<"splat", [Pure]> {
  let summary = "A fragment that holds one value everywhere";
  let arguments = (ins F32Attr:$value);
  let results = (outs QTile_FragmentType:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def QTile_MmaOp : QTile_Op<"mma", [AttrSizedOperandSegments,
                                   MemoryEffects<[MemRead]>]> {
  let summary = "Multiplies 64 rows of one tile by the rows of another";
  let description = [{
    `result[i, j] = accumulator[i, j] + scales[i, j] * sum of lhs[row + i, k] * rhs[j, k]`

    for `k` from `begin` to `end`. A decoded `lhs` holds just those rows and columns.
    The tensor cores apply no scales, and sum FP8 in few bits; two-level
    accumulation takes care of both. They sum `i8` to `i32`, which has no scales.
    A result with fewer columns takes only the first rows of `rhs`.
  }];
  let arguments = (ins QTile_TileOrOperand:$lhs, Optional<I32>:$row, QTile_Tile:$rhs,
                       QTile_Count:$begin, QTile_Count:$end,
                       Optional<QTile_Accumulator>:$accumulator,
                       Variadic<QTile_FragmentType>:$scales);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = [{
    $lhs (`[` $row^ `]`)? `,` $rhs `k` $begin `to` $end
    (`into` $accumulator^)? (`by` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
    `` custom<SameType>(ref($accumulator), type($accumulator), ref(type($result)))
  }];
  let hasVerifier = 1;
}

def QTile_MmaSyncOp : QTile_Op<"mma.sync", [AttrSizedOperandSegments,
                                            MemoryEffects<[MemRead]>]> {
  let summary = "Several `mma`s with one `rhs`, which each warp loads once for all";
  let description = [{ Either each result has an accumulator, or none has. }];
  let arguments = (ins Variadic<QTile_TileOrOperand>:$lhs, Variadic<I32>:$rows,
                       QTile_Tile:$rhs, QTile_Count:$begin, QTile_Count:$end,
                       Variadic<QTile_Accumulator>:$accumulators);
  let results = (outs Variadic<QTile_Accumulator>:$results);
  let assemblyFormat = [{
    `(` $lhs `)` (`[` $rows^ `]`)? `,` $rhs `k` $begin `to` $end
    (`into` `(` $accumulators^ `:` type($accumulators) `)`)? attr-dict
    `:` `(` type($lhs) `)` `,` type($rhs) `->` type($results)
  }];
  let hasVerifier = 1;
}

def QTile_MmaIssueOp : QTile_Op<"mma.issue", [AttrSizedOperandSegments]> {
  let summary = "Starts an `mma` as one group";
  let description = [{
    Until an `mma.wait` returns it, the result may only be accumulated into. An
    op that is to `overwrite` its accumulator takes only the registers.
  }];
  let arguments = (ins QTile_TileOrOperand:$lhs, Optional<I32>:$row, QTile_Tile:$rhs,
                       QTile_Count:$begin, QTile_Count:$end,
                       Optional<QTile_Accumulator>:$accumulator,
                       UnitAttr:$overwrite);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = [{
    $lhs (`[` $row^ `]`)? `,` $rhs `k` $begin `to` $end
    (`into` $accumulator^)? (`overwrite` $overwrite^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
    `` custom<SameType>(ref($accumulator), type($accumulator), ref(type($result)))
  }];
  let hasVerifier = 1;
}

def QTile_MmaWaitOp : QTile_Op<"mma.wait", [
    RangedTypesMatchWith<"results match", "accumulators", "results",
                         "::llvm::to_vector($_self)">]> {
  let summary = "Waits until at most `pending` groups are unfinished";
  let arguments = (ins QTile_Count:$pending, Variadic<QTile_Accumulator>:$accumulators);
  let results = (outs Variadic<QTile_Accumulator>:$results);
  let assemblyFormat = "$pending (`,` $accumulators^ `:` type($accumulators))? attr-dict";
}

def QTile_PromoteOp : QTile_Op<"promote", [Pure,
    AllTypesMatch<["total", "result"]>]> {
  let summary = "Adds a scaled partial sum to the FP32 total";
  let description = [{
    `result = fma(partial, product of scales, total)`

    Hopper sums FP8 products with less precision than FP32. Restarting `partial`
    every so often limits that error to one interval of K.
  }];
  let arguments = (ins QTile_Reals:$total, QTile_Accumulator:$partial,
                       Variadic<QTile_FragmentType>:$scales);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = [{
    $partial `into` $total (`by` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($result) `` custom<FromType>(type($partial), ref(type($result)))
  }];
  let hasVerifier = 1;
}

def QTile_ScaleOp : QTile_Op<"scale", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Multiplies by the product of row and column scales";
  let description = [{
    That product need not fit FP32, if the result does. Scales in the shape of the first are
    applied first.
  }];
  let arguments = (ins QTile_Reals:$value, Variadic<QTile_FragmentType>:$scales);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$value `by` `(` $scales `:` type($scales) `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def QTile_AddOp : QTile_Op<"add", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Adds a fragment, or a value for each row or column";
  let arguments = (ins QTile_Accumulator:$value, QTile_FragmentType:$addend);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$value `,` $addend attr-dict `:` type($value) `,` type($addend)";
  let hasVerifier = 1;
}

def QTile_AddProductOp : QTile_Op<"add_product", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Adds the product of a value for each row and one for each column";
  let description = [{ This is what an offset that spans K adds to a sum. }];
  let arguments = (ins QTile_Reals:$value, QTile_FragmentType:$lhs, QTile_FragmentType:$rhs);
  let results = (outs QTile_Reals:$result);
  let assemblyFormat = [{
    $value `,` $lhs `,` $rhs attr-dict `:` type($value) `,` type($lhs) `,` type($rhs)
  }];
  let hasVerifier = 1;
}

def QTile_ConvertOp : QTile_Op<"convert", [Pure,
    TypesMatchWith<"the result is FP32", "value", "result",
                   "::llvm::cast<FragmentType>($_self).getReal()">]> {
  let summary = "Rounds integers to FP32";
  let description = [{
    It first subtracts the product of two `factors`, if it has them: a zero point and
    the sums of the other side's codes. That takes 64 bits, and must stay under 2^55.
    A difference under 2^48 is rounded only once.
  }];
  let arguments = (ins QTile_Accumulator:$value, Variadic<QTile_FragmentType>:$factors);
  let results = (outs QTile_Reals:$result);
  let assemblyFormat = [{
    $value (`minus` `(` $factors^ `:` type($factors) `)`)? attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def QTile_PinOp : QTile_Op<"pin", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Returns its operand, which must have been computed by now";
  let arguments = (ins QTile_Accumulator:$value);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

//===----------------------------------------------------------------------===//
// Stores
//===----------------------------------------------------------------------===//

def QTile_LoadOp : QTile_Op<"load", [MemoryEffects<[MemRead]>]> {
  let summary = "Loads a fragment from `width` columns of a matrix, from `first`";
  let description = [{
    Elements lie as for a `store`, and `column` counts from `first`. The nearest row or
    column stands in for one that does not exist. With `inside`, every column does. Then,
    or unless `transposed`, `column` is a multiple of 8.
  }];
  let arguments = (ins QTile_Matrix:$source, I32:$row, I32:$column, QTile_Count:$first,
                       QTile_Size:$width, UnitAttr:$transposed, UnitAttr:$inside);
  let results = (outs QTile_FragmentType:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` `from` $first `width` $width
    (`transposed` $transposed^)? (`inside` $inside^)? attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QTile_StoreOp : QTile_Op<"store"> {
  let summary = "Rounds a fragment and writes the part that is inside the matrix";
  let description = [{
    Element `(i, j)` goes to `(row + i, column + j)`, or when `transposed` to
    `(row + j, column + i)`. Unless `transposed`, `column` is a multiple of 8.
    With an `order`, what would go to column `c` goes to `order[c]`, if there is
    such a column.
  }];
  let arguments = (ins QTile_Reals:$value, QTile_Matrix:$destination,
                       I32:$row, I32:$column, UnitAttr:$transposed,
                       Optional<QTile_Matrix>:$order);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $value `to` $destination `[` $row `,` $column `]`
    (`order` `(` $order^ `:` type($order) `)`)?
    attr-dict `:` type($value) `,` type($destination)
  }];
  let hasVerifier = 1;
}

def QTile_DepositOp : QTile_Op<"deposit"> {
  let summary = "Rounds a fragment to 16 bits, and writes it to a tile";
  let description = [{
    Element `(i, j)` goes to `(first + i, j)`, or when `transposed` to `(j, first + i)`.
  }];
  let arguments = (ins QTile_Reals:$value, QTile_Tile:$tile, I32:$first, UnitAttr:$transposed);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $value `to` $tile `[` $first `]` attr-dict
    `:` type($value) `,` type($tile)
  }];
  let hasVerifier = 1;
}

def QTile_WriteBackOp : QTile_Op<"write_back"> {
  let summary = "One thread of the warpgroup starts TMA copying parts of a tile to a matrix";
  let description = [{
    A part is a slab, or the rows of one that are left by halving it while it has over 64.
    Those of the `count` parts from `first` that exist join the thread's next
    `qthread.tma.commit`. The whole tile would begin at `row` and `column`.
  }];
  let arguments = (ins QTile_Tile:$tile, I32:$first, QTile_Size:$count,
                       QTile_Matrix:$destination, I32:$row, I32:$column);
  let assemblyFormat = [{
    $tile `from` $first `count` $count `to` $destination `[` $row `,` $column `]` attr-dict
    `:` type($tile) `,` type($destination)
  }];
  let extraClassDeclaration = [{
    static int64_t getPartRows(SharedType tile);
    static int64_t countParts(SharedType tile);
  }];
  let hasVerifier = 1;
}

def QTile_StagedStoreOp : QTile_Op<"staged_store"> {
  let summary = "Each warp stores some columns of its rows through shared memory";
  let description = [{
    The warp writes the columns from `first` that fill its own `buffer`, and
    starts copying that to where `store` would put them. Beforehand it waits
    until at most `pending` of its earlier copies are reading. Without TMA it makes
    the copy itself, and the destination's rows are whole pieces of 16 bytes.
  }];
  let arguments = (ins QTile_Reals:$value, QTile_Tile:$buffer,
                       QTile_Matrix:$destination, I32:$row, I32:$column,
                       QTile_Count:$first, QTile_Count:$pending,
                       UnitAttr:$transposed);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $value `[` $first `]` `via` $buffer
    `to` $destination `[` $row `,` $column `]` `pending` $pending attr-dict
    `:` type($value) `,` type($buffer) `,` type($destination)
  }];
  let extraClassDeclaration = [{
    /// How many of the fragment's columns the op stores.
    int64_t getWidth() {
      SharedType type = getBuffer().getType();
      return getTransposed() ? type.getRows() : type.getColumns();
    }
  }];
  let hasVerifier = 1;
}

include "QTileExperts.td"
include "QTileOrders.td"
include "QTileRings.td"
include "QTileRuns.td"
include "QTileSplitK.td"

#endif // QTILE_OPS_TD
