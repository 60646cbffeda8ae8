//===- QTileRuns.td - Ops of gates and quantisers ----------*- tablegen -*-===//
//
// Part of QTileOps.td.
//
//===----------------------------------------------------------------------===//

def QTile_RunLoadOp : QTile_Op<"run.load", [AttrSizedOperandSegments,
                                             MemoryEffects<[MemRead]>]> {
  let summary = "Loads a run from `width` columns of a matrix, from `first`";
  let description = [{
    `column` counts from `first`. What lies past `width` is some other value of those
    columns. The row must exist, unless the op has a condition that fails, and so gives zeros.
    If `stream` holds, the values are the first to leave L2.
  }];
  let arguments = (ins QTile_Matrix:$source, I32:$row, I32:$column, QTile_Count:$first,
                       QTile_Size:$width, Optional<I1>:$stream, Optional<I1>:$exists);
  let results = (outs QTile_RunType:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` `from` $first `width` $width (`stream` $stream^)?
    (`if` $exists^)? attr-dict `:` type($source)
  }];
  let hasVerifier = 1;
}

def QTile_RunReadOp : QTile_Op<"run.read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a run from a tile";
  let arguments = (ins QTile_Tile:$source, I32:$row, I32:$column);
  let results = (outs QTile_RunType:$result);
  let assemblyFormat = "$source `[` $row `,` $column `]` attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def QTile_RunClipOp : QTile_Op<"run.clip", [Pure]> {
  let summary = "Sets what lies past `width` to `fill`, in a run that begins at `column`";
  let arguments = (ins QTile_RunType:$value, I32:$column, QTile_Size:$width,
                       DefaultValuedAttr<F32Attr, "0.0">:$fill);
  let results = (outs QTile_RunType:$result);
  let assemblyFormat = "$value `at` $column `width` $width attr-dict";
}

def QTile_RunReduceOp : QTile_Op<"run.reduce", [AttrSizedOperandSegments]> {
  let summary = "The largest magnitude, the `sum` or the `max` of the runs of `span` threads";
  let description = [{
    Neighbouring threads share the result: a power of two up to a warp, or the whole
    block, which needs a `scratch` value for each warp. The largest magnitude is NaN if any
    value is not finite.
  }];
  let arguments = (ins Variadic<QTile_RunType>:$values, QTile_Size:$span, UnitAttr:$sum,
                       UnitAttr:$max, Optional<QTile_Tile>:$scratch);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    (`sum` $sum^)? (`max` $max^)? $values `over` $span
    (`via` $scratch^ `:` type($scratch))? attr-dict
  }];
  let hasVerifier = 1;
}

def QTile_RunDivideOp : QTile_Op<"run.divide", [Pure]> {
  let summary = "Divides by one value";
  let description = [{
    It is cheaper if the quotients, and the divisor's inverse, are known to be `finite`.
  }];
  let arguments = (ins QTile_RunType:$value, F32:$divisor, UnitAttr:$finite);
  let results = (outs QTile_RunType:$result);
  let assemblyFormat = "$value `by` $divisor (`finite` $finite^)? attr-dict";
}

def QTile_RunStoreOp : QTile_Op<"run.store"> {
  let summary = "Rounds a run, and writes the part that is inside the matrix's columns";
  let description = [{
    Codes saturate. Those of 4 bits are written in pairs, to bytes. The row must exist.

    With `paired`, the whole warp executes it, and lanes 2i and 2i + 1 hold neighbouring runs of a
    row, which they write if that condition holds. They trade pieces, so that each instruction
    fills whole 32-byte sectors. L2 takes as long for half of one.
  }];
  let arguments = (ins QTile_RunType:$value, QTile_Matrix:$destination, I32:$row, I32:$column,
      TypeAttrOf<AnyTypeOf<[F32, F16, BF16, F8E4M3FN, F8E5M2, F4E2M1FN, SI8]>>:$codeType,
      UnitAttr:$ties_away, Optional<I1>:$paired);
  let assemblyFormat = [{
    $value `to` $destination `[` $row `,` $column `]` `as` $codeType
    (`ties_away` $ties_away^)? (`paired` $paired^)? attr-dict `:` type($destination)
  }];
  let hasVerifier = 1;
}

def QTile_PutOp : QTile_Op<"put"> {
  let summary = "The thread rounds a value, and writes it to an element that exists";
  let arguments = (ins AnyTypeOf<[F32, I32]>:$value, QTile_Matrix:$destination,
                       I32:$row, I32:$column);
  let assemblyFormat = [{
    $value `to` $destination `[` $row `,` $column `]` attr-dict
    `:` type($value) `,` type($destination)
  }];
  let hasVerifier = 1;
}

def QTile_SetOp : QTile_Op<"set"> {
  let summary = "The thread writes an element of a tile that is one row of FP32";
  let arguments = (ins F32:$value, QTile_Tile:$tile, I32:$index);
  let assemblyFormat = "$value `to` $tile `[` $index `]` attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def QTile_GetOp : QTile_Op<"get", [MemoryEffects<[MemRead]>]> {
  let summary = "The thread reads an element of a tile that is one row of FP32";
  let arguments = (ins QTile_Tile:$tile, I32:$index);
  let results = (outs F32:$result);
  let assemblyFormat = "$tile `[` $index `]` attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def QTile_MapOp : QTile_Op<"map", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Computes each value of a fragment or a run, as a `qgemm.map` does";
  let description = [{
    An input is like the result, or has one value for each row, each column or all.
    Nothing is rounded but what the body rounds.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[QTile_FragmentType, QTile_RunType, F32]>>:$inputs);
  let results = (outs QTile_Values:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs) `->` type($result) $region";
  let hasRegionVerifier = 1;
}

def QTile_RunUnzipOp : QTile_Op<"run.unzip", [Pure]> {
  let summary = "The even and the odd columns of two neighbouring runs";
  let arguments = (ins QTile_RunType:$left, QTile_RunType:$right);
  let results = (outs QTile_RunType:$even, QTile_RunType:$odd);
  let assemblyFormat = "$left `,` $right attr-dict";
}

def QTile_MultiplyOp : QTile_Op<"multiply", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Multiplies value by value, or each by one";
  let arguments = (ins QTile_Values:$value, AnyTypeOf<[QTile_Values, F32]>:$factor);
  let results = (outs QTile_Values:$result);
  let assemblyFormat = "$value `,` $factor attr-dict `:` type($value) `,` type($factor)";
  let hasVerifier = 1;
}

def QTile_RoundOp : QTile_Op<"round", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Rounds to the nearest values that a narrower type has";
  let description = [{ One value goes to `f8E4M3FN`, saturating; several go to 16 bits, or to `si8`. }];
  let arguments = (ins AnyTypeOf<[QTile_Values, F32]>:$value,
                       TypeAttrOf<AnyTypeOf<[F16, BF16, F8E4M3FN, SI8]>>:$narrow,
                       UnitAttr:$ties_away);
  let results = (outs AnyTypeOf<[QTile_Values, F32]>:$result);
  let assemblyFormat = "$value `to` $narrow (`ties_away` $ties_away^)? attr-dict `:` type($value)";
  let hasVerifier = 1;
}
