//===- QTileSplitK.td - Where the sums of split K meet -----*- tablegen -*-===//
//
// Part of QTileOps.td.
//
//===----------------------------------------------------------------------===//

// Sums across a cluster

def QTile_MailboxCreateOp : QTile_AllocatingOp<"mailbox.create"> {
  let summary = "Makes mailboxes that have received nothing";
  let description = [{ One with `warps` is for so many to `meet` at. }];
  let arguments = (ins OptionalAttr<QTile_Size>:$warps, OptionalAttr<QTile_Count>:$offset);
  let results = (outs QTile_MailboxesType:$result);
  let assemblyFormat = "(`for` $warps^)? (`at` $offset^)? attr-dict `:` type($result)";
}

def QTile_MailboxMeetOp : QTile_Op<"mailbox.meet"> {
  let summary = "Arrives at the first mailbox of each of `blocks`, and waits until all have arrived here";
  let description = [{ A warp may then overwrite what the others read before they arrived. }];
  let arguments = (ins QTile_MailboxesType:$mailboxes, QTile_Size:$blocks);
  let assemblyFormat = "$mailboxes `in` $blocks attr-dict `:` type($mailboxes)";
}

def QTile_SendOp : QTile_Op<"send"> {
  let summary = "Sends the warp's rows to `buffer` and a mailbox in block `rank`";
  let description = [{ Only `receive` knows their order in the buffer. }];
  let arguments = (ins QTile_Accumulator:$value, QTile_Tile:$buffer,
                       QTile_MailboxesType:$mailboxes, I32:$index, I32:$rank);
  let assemblyFormat = [{
    $value `to` $buffer `signal` $mailboxes `[` $index `]` `in` $rank attr-dict
    `:` type($value) `,` type($buffer) `,` type($mailboxes)
  }];
  let hasVerifier = 1;
}

def QTile_MailboxWaitOp : QTile_Op<"mailbox.wait"> {
  let summary = "One warp waits until a mailbox has received `bytes`";
  let arguments = (ins QTile_MailboxesType:$mailboxes, I32:$index, QTile_Size:$bytes);
  let assemblyFormat = "$mailboxes `[` $index `]` `for` $bytes attr-dict `:` type($mailboxes)";
}

def QTile_ReceiveOp : QTile_Op<"receive", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads the warp's rows of a fragment that was sent to `buffer`";
  let arguments = (ins QTile_Tile:$buffer);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

// Sums through global memory

def QTile_ScratchWriteOp : QTile_Op<"scratch.write"> {
  let summary = "Writes the warp's rows to the `index`th place of their size in scratch space";
  let arguments = (ins QTile_Accumulator:$value, I32:$index);
  let assemblyFormat = "$value `to` $index attr-dict `:` type($value)";
}

def QTile_ScratchArriveOp : QTile_Op<"scratch.arrive"> {
  let summary = "Whether this warp is the last of `warps` to arrive at a counter";
  let description = [{
    It never waits. The last may read what the others wrote before they arrived, and
    leaves the counter at zero.
  }];
  let arguments = (ins I32:$counter, QTile_Size:$warps);
  let results = (outs I1:$result);
  let assemblyFormat = "$counter `of` $warps attr-dict";
}

def QTile_ScratchReadOp : QTile_Op<"scratch.read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads what a `scratch.write` left";
  let arguments = (ins I32:$index);
  let results = (outs QTile_Accumulator:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
}
