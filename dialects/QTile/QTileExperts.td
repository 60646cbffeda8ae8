//===- QTileExperts.td - A tile's expert and its rows ------*- tablegen -*-===//
//
// Part of QTileOps.td.
//
//===----------------------------------------------------------------------===//

def QTile_SelectOp : QTile_Op<"select", [Pure,
    TypesMatchWith<"the result is a matrix of the stack", "stack", "result",
                   "::llvm::cast<GlobalType>($_self).getMatrix()">]> {
  let summary = "One matrix of a stack";
  let arguments = (ins QTile_GlobalType:$stack, I32:$index);
  let results = (outs QTile_GlobalType:$result);
  let assemblyFormat = "$stack `[` $index `]` attr-dict `:` type($stack)";
  let hasVerifier = 1;
}

def QTile_ClipOp : QTile_Op<"clip", [Pure, AllTypesMatch<["matrix", "result"]>]> {
  let summary = "The first `rows` rows of a matrix, so that stores end there";
  let arguments = (ins QTile_Matrix:$matrix, I32:$rows);
  let results = (outs QTile_Matrix:$result);
  let assemblyFormat = "$matrix `to` $rows attr-dict `:` type($matrix)";
}

def QTile_CountTilesOp : QTile_Op<"count_tiles", [MemoryEffects<[MemRead]>]> {
  let summary = "How many tiles of `height` rows cover all experts' live rows";
  let description = [{
    Each count is clamped to between 0 and M. For `find_tile`, lane i is told the tiles and the
    rows that come before expert 32 i.
  }];
  let arguments = (ins QTile_Matrix:$counts, QTile_Size:$height);
  let results = (outs I32:$total, I32:$tilesBefore, I32:$rowsBefore);
  let assemblyFormat = "$counts `per` $height attr-dict `:` type($counts)";
  let hasVerifier = 1;
}

def QTile_FindTileOp : QTile_Op<"find_tile", [MemoryEffects<[MemRead]>]> {
  let summary = "The expert that has one of the tiles which `count_tiles` counts";
  let description = [{
    It also gives that expert's `first` tile and its live `rows`. With `rowsBefore`, `start` is
    the sum of all earlier experts' rows.
  }];
  let arguments = (ins QTile_Matrix:$counts, I32:$index, I32:$tilesBefore,
                       Optional<I32>:$rowsBefore, QTile_Size:$height);
  let results = (outs I32:$expert, I32:$first, I32:$rows, I32:$start);
  let assemblyFormat = [{
    $counts `[` $index `]` `after` $tilesBefore (`,` $rowsBefore^)? `per` $height
    attr-dict `:` type($counts)
  }];
  let hasVerifier = 1;
}

def QTile_ScanOp : QTile_Op<"scan"> {
  let summary = "The sum of the values of the block's earlier threads, and that of all";
  let description = [{ `scratch` has an `i32` for each warp. }];
  let arguments = (ins I32:$value, QTile_Tile:$scratch);
  let results = (outs I32:$before, I32:$total);
  let assemblyFormat = "$value `via` $scratch attr-dict `:` type($scratch)";
  let hasVerifier = 1;
}

def QTile_FindExpertOp : QTile_Op<"find_expert", [MemoryEffects<[MemRead]>]> {
  let summary = "The expert of `height` rows from `row`, given each row's";
  let description = [{
    It is the least that they name, clamped to those that exist. They are `live` unless all
    are padding, and `mixed` if any names another.
  }];
  let arguments = (ins QTile_Matrix:$rowExperts, I32:$row, QTile_Size:$height,
                       QTile_Size:$experts);
  let results = (outs I32:$expert, I1:$live, I1:$mixed);
  let assemblyFormat = [{
    $rowExperts `[` $row `]` `height` $height `of` $experts attr-dict `:` type($rowExperts)
  }];
  let hasVerifier = 1;
}

def QTile_PoisonOp : QTile_Op<"poison", [MemoryEffects<[MemRead]>,
                                         AllTypesMatch<["value", "result"]>]> {
  let summary = "If rows are `mixed`, makes NaN those that name an expert other than `expert`";
  let description = [{
    The fragment's rows, or when `transposed` its columns, are the rows from `row`.
  }];
  let arguments = (ins QTile_Reals:$value, QTile_Matrix:$rowExperts, I32:$row, I32:$expert,
                       I1:$mixed, UnitAttr:$transposed);
  let results = (outs QTile_Reals:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $value `where` $rowExperts `[` $row `]` `is` `not` $expert
    `if` $mixed attr-dict `:` type($value) `,` type($rowExperts)
  }];
  let hasVerifier = 1;
}

def QTile_FetchOp : QTile_Op<"fetch", [MemoryEffects<[MemRead]>]> {
  let summary = "The thread reads an element that exists";
  let description = [{ Floats are widened to FP32. Integers saturate to `i32`. }];
  let arguments = (ins QTile_Matrix:$source, I32:$row, I32:$column);
  let results = (outs AnyTypeOf<[F32, I32]>:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}
