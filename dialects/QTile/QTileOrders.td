//===- QTileOrders.td - Ops that reorder columns -----------*- tablegen -*-===//

#ifndef QTILE_ORDERS_TD
#define QTILE_ORDERS_TD

def QTile_ReorderOp : QTile_Op<"reorder"> {
  let summary = "The whole grid copies a matrix, with its columns in another order";
  let description = [{
    `destination[r, c] = source[r, order[c]]`, or zero if there is no such column.
    The destination's rows are whole, aligned pieces of 16 bytes.

    With `groups`, the order is a stack, and each live row takes its expert's. They are
    each row's expert if there are M of them, and otherwise counts of rows.
  }];
  let arguments = (ins QTile_GlobalType:$source, QTile_GlobalType:$order,
                       QTile_GlobalType:$destination, Optional<QTile_Matrix>:$groups);
  let assemblyFormat = [{
    $source `by` $order `to` $destination (`groups` `(` $groups^ `:` type($groups) `)`)?
    attr-dict `:` type($source) `,` type($order) `,` type($destination)
  }];
  let hasVerifier = 1;
}

def QTile_Entries : FixedVectorOfRankAndType<[1], [I32]>;

def QTile_ReadOrderOp : QTile_Op<"read_order", [MemoryEffects<[MemRead]>]> {
  let summary = "A thread reads neighbouring entries of an order";
  let description = [{
    `column` is a multiple of their count. Entries past the order's end are -1.
  }];
  let arguments = (ins QTile_Matrix:$order, I32:$column);
  let results = (outs QTile_Entries:$result);
  let assemblyFormat = "$order `[` $column `]` attr-dict `:` type($order) `->` type($result)";
  let hasVerifier = 1;
}

def QTile_PickOp : QTile_Op<"pick"> {
  let summary = "A thread writes one piece of a `reorder`";
  let description = [{
    `destination[row, column + i] = source[row, entries[i]]`, or zero if there is no such
    column. A tile as the source holds that row alone. A piece past the row's end is dropped.
  }];
  let arguments = (ins AnyTypeOf<[QTile_Matrix, QTile_Tile]>:$source, QTile_Entries:$entries,
                       QTile_Matrix:$destination, I32:$row, I32:$column);
  let assemblyFormat = [{
    $source `by` $entries `to` $destination `[` $row `,` $column `]` attr-dict
    `:` type($source) `,` type($entries) `,` type($destination)
  }];
  let hasVerifier = 1;
}

#endif // QTILE_ORDERS_TD
