//===- QTileRings.td - The stages of a pipeline ------------*- tablegen -*-===//
//
// Part of QTileOps.td.
//
//===----------------------------------------------------------------------===//

def QTile_RingCreateOp : QTile_AllocatingOp<"ring.create"> {
  let summary = "Makes a ring of empty slots";
  let description = [{
    A slot is full when every `ring.fill` op of the ring has filled it. It is
    empty again when `readers` warps have released it, in each of `blocks`
    blocks that fill one another's slots.
  }];
  let arguments = (ins QTile_Size:$readers, QTile_Size:$blocks,
                       OptionalAttr<QTile_Count>:$offset);
  let results = (outs QTile_RingType:$result);
  let assemblyFormat = [{
    `readers` $readers `blocks` $blocks (`at` $offset^)? attr-dict `:` type($result)
  }];
}

class QTile_RingOp<string mnemonic, list<Trait> traits = []>
    : QTile_Op<"ring." # mnemonic, traits> {
  let arguments = (ins QTile_RingType:$ring, I32:$cursor);
  let assemblyFormat = "$ring `[` $cursor `]` attr-dict `:` type($ring)";
}

def QTile_RingSlotOp : QTile_RingOp<"slot", [Pure]> {
  let summary = "The index of the cursor's slot";
  let results = (outs I32:$result);
}

def QTile_RingAdvanceOp : QTile_RingOp<"advance", [Pure]> {
  let summary = "The next cursor";
  let results = (outs I32:$result);
}

def QTile_RingFillOp : QTile_RingOp<"fill", [SingleBlock, NoTerminator,
                                             NoRegionArguments]> {
  let summary = "Waits until the slot is empty, then starts the copies into it";
  let description = [{ The block's last `warps` execute it together, if that is above 1. }];
  let arguments = (ins QTile_RingType:$ring, I32:$cursor,
                       DefaultValuedAttr<QTile_Size, "1">:$warps);
  let regions = (region SizedRegion<1>:$copies);
  let assemblyFormat = "$ring `[` $cursor `]` `:` type($ring) $copies attr-dict";
  let hasVerifier = 1;
}

def QTile_RingWaitOp : QTile_RingOp<"wait"> {
  let summary = "Waits until the slot is full";
}

def QTile_RingPeekOp : QTile_RingOp<"peek"> {
  let summary = "Whether the slot is full already, so that it needs no `wait`";
  let results = (outs I1:$result);
}

def QTile_RingReleaseOp : QTile_RingOp<"release"> {
  let summary = "Says that this warp has finished reading the slot";
}

def QTile_RingDrainOp : QTile_RingOp<"drain"> {
  let summary = "Waits until every slot is empty";
  let description = [{
    A block must outlive the releases that other blocks send to it.
  }];
}
